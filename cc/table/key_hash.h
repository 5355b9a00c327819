#ifndef CC_TABLE_KEY_HASH_H_
#define CC_TABLE_KEY_HASH_H_

#include <cstdint>
#include <cstring>
#include <string_view>

#include "absl/numeric/int128.h"
#include "cc/base/fields.h"

namespace ckpt {

[[gnu::always_inline]] inline uint64_t FoldedProduct(uint64_t a, uint64_t b) {
  const absl::uint128 product = absl::uint128(a) * b;
  return absl::Uint128High64(product) ^ absl::Uint128Low64(product);
}

// Packed tables store where this hash has put their keys, so it must never
// change. The slot takes its high bits and the tag its low ones, so both ends
// must be well mixed, even for strided integers.
inline constexpr uint64_t kHashOdd[] = {0x9e3779b97f4a7c15, 0xbf58476d1ce4e5b9,
                                        0x94d049bb133111eb};

[[gnu::always_inline]] inline uint64_t HashKey(int64_t key, uint64_t seed) {
  return FoldedProduct(FoldedProduct(key ^ seed, kHashOdd[0]), kHashOdd[1]);
}

[[gnu::always_inline]] inline uint64_t HashKey(std::string_view key,
                                               uint64_t seed) {
  const char* const at = key.data();
  const size_t size = key.size();
  uint64_t first = 0, second = 0, state = seed ^ kHashOdd[0];
  const auto mix = [&] {
    return FoldedProduct(first ^ seed ^ kHashOdd[2], second ^ state);
  };
  if (size > 16) {
    for (size_t i = 0; i + 16 < size; i += 16) {
      first = Load<uint64_t>(at + i), second = Load<uint64_t>(at + i + 8);
      state = mix();
    }
    first = Load<uint64_t>(at + size - 16),
    second = Load<uint64_t>(at + size - 8);
  } else if (size >= 4) {
    // Four overlapping words cover 4 to 16 bytes without a branch.
    const size_t inset = size / 8 * 4;
    first = uint64_t{Load<uint32_t>(at)} << 32 | Load<uint32_t>(at + inset);
    second = uint64_t{Load<uint32_t>(at + size - 4)} << 32 |
             Load<uint32_t>(at + size - 4 - inset);
  } else if (size > 0) {
    first = Load<uint8_t>(at) << 16 | Load<uint8_t>(at + size / 2) << 8 |
            Load<uint8_t>(at + size - 1);
  }
  return FoldedProduct(mix() + size, kHashOdd[1]);
}

inline bool KeysEqual(int64_t a, int64_t b) { return a == b; }

// memcmp reads 32 bytes at a time, into a cache line that was not prefetched.
[[gnu::always_inline]] inline bool KeysEqual(std::string_view a,
                                             std::string_view b) {
  const size_t size = a.size();
  if (size != b.size()) return false;
  if (size > 32) return a == b;
  const auto same = [&](size_t at, auto left) {
    auto right = left;
    std::memcpy(&left, a.data() + at, sizeof left);
    std::memcpy(&right, b.data() + at, sizeof right);
    return left == right;
  };
  if (size > 16)
    return same(0, absl::uint128()) && same(size - 16, absl::uint128());
  if (size >= 8) return same(0, uint64_t()) && same(size - 8, uint64_t());
  if (size >= 4) return same(0, uint32_t()) && same(size - 4, uint32_t());
  return size == 0 || (a[0] == b[0] && a[size / 2] == b[size / 2] &&
                       a[size - 1] == b[size - 1]);
}

}  // namespace ckpt

#endif  // CC_TABLE_KEY_HASH_H_
