#include "cc/read/stored_rows.h"

#include <numeric>

#include "cc/catalog/validate.h"
#include "cc/testing/testing.h"

namespace ckpt {
namespace {

constexpr int64_t kRows = 100000;

// Element i is i, in two pieces of one file.
Entry Counting(const std::function<FilePtr(FilePtr)>& wrap) {
  std::vector<int32_t> values(2 * kRows);
  std::iota(values.begin(), values.end(), 0);
  const FilePtr file = wrap(MemoryFile(
      "/f", {reinterpret_cast<const char*>(values.data()), 4 * values.size()}));
  Entry entry{"t", tensorflow::DT_INT32, {kRows, 2}};
  entry.pieces.push_back({{0, 0}, {10, 2}, file, 0, 80});
  entry.pieces.push_back(
      {{10, 0}, {kRows - 10, 2}, file, 80, file->size() - 80});
  ASSERT_OK(ValidatePieces(entry));
  return entry;
}

TEST("the visitor sees each row in place, and skips what is not one") {
  const Entry entry = Counting([](FilePtr file) { return file; });
  const std::optional<RowMap> map = StoredRows(entry).Map(100);
  ASSERT(map.has_value());
  std::vector<int64_t> seen;
  map->Visit({9, -1, 10, kRows, kRows - 1}, [&](size_t i, const char* row) {
    seen.insert(seen.end(), {static_cast<int64_t>(i),
                             row - entry.pieces[0].file->mapped()});
  });
  EXPECT(seen == std::vector<int64_t>{0, 72, 2, 80, 4, 8 * (kRows - 1)});
}

TEST(
    "whichever read of a gather fails, it is an error, and the next is right") {
  const std::vector<int64_t> ids = {90000, 3, -1, 50000, 20000};
  const std::vector<int32_t> expected = {180000, 180001, 6,      7,     -1,
                                         -1,     100000, 100001, 40000, 40001};
  for (int failing = 0; failing < 4; ++failing) {
    const Entry entry = Counting([&](FilePtr file) {
      return std::make_shared<FlakyFile>(file, failing);
    });
    std::vector<int32_t> found(expected.size(), -1);
    EXPECT(absl::IsUnavailable(
        StoredRows(entry).Gather(ids, found.data(), ThreadWorkers(2))));
    ASSERT_OK(StoredRows(entry).Gather(ids, found.data(), Workers()));
    EXPECT(found == expected);
  }
}

}  // namespace
}  // namespace ckpt
