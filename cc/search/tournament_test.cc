#include "cc/search/tournament.h"

#include <cmath>
#include <random>

#include "cc/testing/testing.h"

namespace ckpt {
namespace {

TEST("a tournament gives up its places in the order of their values") {
  std::mt19937 random(0);
  for (const uint32_t places : {1, 2, 3, 64, 895}) {
    std::vector<float> values(places);
    const auto draw = [&] {
      const float edges[] = {-INFINITY, INFINITY, 0, 1e-40, -1e-40};
      return random() % 4 ? std::normal_distribution<float>()(random)
                          : edges[random() % 5];
    };
    std::generate(values.begin(), values.end(), draw);
    Tournament tournament;
    tournament.Reset(places, [&](uint32_t place) { return values[place]; });
    for (int i = 0; i < 100; ++i) {
      float& greatest = values[tournament.winner()];
      EXPECT(greatest == *std::max_element(values.begin(), values.end()));
      tournament.ReplaceWinner(greatest = draw());
    }
    std::vector<float> removed;
    for (; !tournament.empty(); tournament.RemoveWinner())
      removed.push_back(values[tournament.winner()]);
    std::sort(values.rbegin(), values.rend());
    EXPECT(removed == values);
  }
}

}  // namespace
}  // namespace ckpt
