#ifndef CC_SEARCH_TOURNAMENT_H_
#define CC_SEARCH_TOURNAMENT_H_

#include <algorithm>
#include <cstdint>
#include <vector>

#include "absl/base/casts.h"

namespace ckpt {

// Knows which of some floats is the greatest, while that one is replaced or
// removed. A heap would do, but the CPU mispredicts its branches, and this has
// none. No value is NaN. Of equal values, the later place wins.
class Tournament {
 public:
  // Place i gets value_at(i). There is at least one place.
  template <typename ValueAt>
  void Reset(uint32_t places, ValueAt value_at) {
    places_ = places;
    nodes_.resize(2 * places_);
    for (uint32_t place = 0; place < places; ++place)
      nodes_[places_ + place] = Entry(value_at(place), place);
    for (size_t node = places_ - 1; node > 0; --node)
      nodes_[node] = std::max(nodes_[2 * node], nodes_[2 * node + 1]);
  }

  bool empty() const { return nodes_[1] == 0; }
  uint32_t winner() const { return nodes_[1]; }

  void ReplaceWinner(float value) { Replay(Entry(value, winner())); }
  void RemoveWinner() { Replay(0); }

 private:
  // In the order of the values, and never 0.
  static uint64_t Entry(float value, uint32_t place) {
    const auto bits = absl::bit_cast<uint32_t>(value);
    return uint64_t{bits ^ (-(bits >> 31) | 1u << 31)} << 32 | place;
  }

  void Replay(uint64_t entry) {
    for (size_t node = places_ + winner(); node > 1; node /= 2) {
      nodes_[node] = entry;
      entry = std::max(entry, nodes_[node ^ 1]);
    }
    nodes_[1] = entry;
  }

  size_t places_ = 0;
  // Node n has the greater of nodes 2n and 2n + 1. The places come last.
  std::vector<uint64_t> nodes_;
};

}  // namespace ckpt

#endif  // CC_SEARCH_TOURNAMENT_H_
