#include "cc/catalog/validate.h"
#include "cc/testing/testing.h"

namespace ckpt {
namespace {

TEST("a small box meets few of many pieces") {
  for (const auto& [rows, columns] :
       {std::pair(10000, 1), {1, 10000}, {100, 100}}) {
    Entry entry{"t", tensorflow::DT_UINT8, {2 * rows, 2 * columns}};
    for (int64_t i = 0; i < rows * columns; ++i)
      entry.pieces.push_back(
          {{i / columns * 2, i % columns * 2}, {2, 2}, MemoryFile("/f", "")});
    ASSERT_OK(ValidatePieces(entry));
    std::vector<Dims> met;
    const Dims cell = {rows / 2 * 2 + 1, columns / 2 * 2 + 1};
    ASSERT_OK(VisitPiecesNear(entry, cell, cell, [&](const Piece& piece) {
      met.push_back(piece.start);
      return OkStatus();
    }));
    EXPECT(met == std::vector<Dims>{{cell[0] - 1, cell[1] - 1}});
  }
}

}  // namespace

}  // namespace ckpt
