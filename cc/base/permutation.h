#ifndef CC_BASE_PERMUTATION_H_
#define CC_BASE_PERMUTATION_H_

#include <algorithm>
#include <cstdint>

#include "absl/numeric/bits.h"

namespace ckpt {

// A pseudo-random permutation of [0, size) in constant memory: a Feistel
// network over the next power of two, repeated until it lands in range. Saved
// iterators resume it, so it must never change.
class Permutation {
 public:
  Permutation(uint64_t size, uint64_t key) : size_(size) {
    // A network of very few bits reaches only some orders.
    const int bits = std::max<int>(absl::bit_width(size - 1), 8);
    low_bits_ = bits / 2;
    high_bits_ = bits - low_bits_;
    for (uint64_t& round_key : round_keys_) round_key = key = Mix(key + kOdd);
  }

  uint64_t operator()(uint64_t index) const {
    do {
      uint64_t high = index >> low_bits_,
               low = index & ((uint64_t{1} << low_bits_) - 1);
      for (int round = 0; round < kRounds; round += 2) {
        high ^= Mix(low + round_keys_[round]) >> (64 - high_bits_);
        low ^= Mix(high + round_keys_[round + 1]) >> (64 - low_bits_);
      }
      index = high << low_bits_ | low;
    } while (index >= size_);
    return index;
  }

  // The key of the epoch after the one that used `key`.
  static uint64_t NextKey(uint64_t key) { return Mix(~key); }

 private:
  static constexpr int kRounds = 6;
  static constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;

  static uint64_t Mix(uint64_t value) {
    value *= kOdd;
    return (value ^ value >> 32) * kOdd;
  }

  uint64_t size_;
  int low_bits_;
  int high_bits_;
  uint64_t round_keys_[kRounds];
};

}  // namespace ckpt

#endif  // CC_BASE_PERMUTATION_H_
