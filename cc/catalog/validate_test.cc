#include "cc/catalog/validate.h"

#include "cc/testing/testing.h"

namespace ckpt {
namespace {

Status Tile(const std::vector<std::pair<Dims, Dims>>& boxes) {
  Entry entry{"t", tensorflow::DT_UINT8, {2, 2}};
  for (const auto& [start, extent] : boxes)
    entry.pieces.push_back({start, extent, MemoryFile("/f", "")});
  return ValidatePieces(entry);
}

TEST("pieces must tile their tensor") {
  ASSERT_OK(Tile({{{1, 0}, {1, 2}}, {{0, 0}, {1, 1}}, {{0, 1}, {1, 1}}}));
  // A row and a column have the right number of elements.
  EXPECT(absl::IsDataLoss(Tile({{{0, 0}, {1, 2}}, {{0, 0}, {2, 1}}})));
}

TEST("a range that wraps around is outside its file") {
  Piece piece{{0}, {4}, MemoryFile("/f", "01234567"), UINT64_MAX - 1, 4};
  EXPECT(absl::IsDataLoss(ValidateStorage(tensorflow::DT_UINT8, piece)));
  piece.offset = 4;
  ASSERT_OK(ValidateStorage(tensorflow::DT_UINT8, piece));
}

}  // namespace
}  // namespace ckpt
