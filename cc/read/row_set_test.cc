#include "cc/read/row_set.h"

#include <random>

#include "cc/testing/testing.h"

namespace ckpt {
namespace {

TEST("a set of any density places each row, and each other one") {
  std::mt19937 random;
  for (const double share : {0.0, 0.0005, 0.01, 0.5, 0.99, 1.0}) {
    std::vector<int64_t> held, others;
    for (int64_t row = 0; row < 20'000; ++row)
      (row < 19'000 && random() / 0x1p32 < share ? held : others)
          .push_back(row);
    const RowSet set(held);
    int wrong = 0;
    for (int64_t n = 0; n < set.size(); ++n)
      wrong += set.Find(held[n]).below != n || !set.Find(held[n]).is_held;
    for (int64_t n = 0; n < static_cast<int64_t>(others.size()); ++n)
      wrong += set.NthOther(n) != others[n] || set.Find(others[n]).is_held ||
               set.Find(others[n]).below != others[n] - n;
    EXPECT(wrong == 0);
  }
}

}  // namespace
}  // namespace ckpt
