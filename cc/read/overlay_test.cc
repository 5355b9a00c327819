#include "cc/read/overlay.h"

#include <numeric>
#include <random>

#include "cc/testing/testing.h"

namespace ckpt {
namespace {

TEST("an overlay follows each row of the base through a chain of changes") {
  std::mt19937 random;
  for (int trial = 0; trial < 300; ++trial) {
    // For each row: the base's row that it still is, or -1.
    std::vector<int64_t> rows(30);
    std::iota(rows.begin(), rows.end(), 0);
    Overlay overlay{nullptr, 30};
    for (int link = 0; link < 4; ++link) {
      const int64_t taken =
          rows.size() - std::min<size_t>(random() % 3, rows.size());
      std::vector<int64_t> removed, changed, later;
      for (int64_t row = 0; row < taken; ++row) {
        const int fate = random() % 8;
        if (fate <= 1) (fate == 0 ? removed : changed).push_back(row);
        if (fate > 0) later.push_back(fate == 1 ? -1 : rows[row]);
      }
      later.resize(later.size() + random() % 4, -1);
      overlay = overlay.Under(taken, removed, changed, 0.5), rows = later;
      for (int64_t row = 0; row < 30; ++row) {
        const auto found = std::find(rows.begin(), rows.end(), row);
        EXPECT(overlay.RowOf(row) ==
               (found == rows.end() ? -1 : found - rows.begin()));
      }
    }
    EXPECT(overlay.scale == 0.0625);
  }
}

}  // namespace
}  // namespace ckpt
