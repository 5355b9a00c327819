#ifndef CC_TABLE_KEY_HASH_H_
#define CC_TABLE_KEY_HASH_H_

#include <cstdint>
#include <cstring>
#include <string_view>

#include "absl/hash/hash.h"
#include "absl/numeric/int128.h"

namespace ckpt {

// The slot takes the high bits of the hash and the tag the low ones, so both
// ends must be well mixed, even for strided integers.
template <typename Key>
uint64_t HashKey(Key key) {
  const absl::uint128 product =
      absl::uint128(absl::Hash<Key>()(key)) * uint64_t{0x9e3779b97f4a7c15};
  return absl::Uint128High64(product) ^ absl::Uint128Low64(product);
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
