#include "cc/read/row_map.h"

#include <random>

#include "cc/testing/testing.h"

namespace ckpt {
namespace {

TEST("a map visits each id that is a row, however the ids fall into runs") {
  constexpr int64_t kRows = 100, kSecondPiece = 40;
  std::mt19937 random;
  for (const int64_t row_bytes : {1, 72, 128, 129}) {
    const std::vector<char> bytes(kRows * row_bytes);
    for (const int pieces : {1, 2}) {
      RowMap map(kRows, row_bytes);
      map.Add(0, bytes.data());
      if (pieces == 2) map.Add(kSecondPiece, &bytes[kSecondPiece * row_bytes]);
      for (const size_t count : {0, 1, 63, 64, 65, 512, 575, 576, 577, 1500}) {
        const int64_t outside[] = {-1, kRows, INT64_MIN, INT64_MAX};
        std::vector<int64_t> ids(count);
        std::vector<std::pair<size_t, const char*>> expected, visited;
        for (size_t i = 0; i < count; ++i) {
          if (random() % 4 == 0) {
            ids[i] = outside[random() % 4];
          } else {
            ids[i] = random() % kRows;
            expected.emplace_back(i, &bytes[ids[i] * row_bytes]);
          }
        }
        map.Visit(ids, [&](size_t i, const char* row) {
          visited.emplace_back(i, row);
        });
        DOCTEST_INFO(row_bytes, " ", pieces, " ", count);
        EXPECT((visited == expected));
      }
    }
  }
}

}  // namespace
}  // namespace ckpt
