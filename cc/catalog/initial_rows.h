#ifndef CC_CATALOG_INITIAL_ROWS_H_
#define CC_CATALOG_INITIAL_ROWS_H_

#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <tuple>

#include "absl/base/casts.h"

namespace ckpt {

// The row that a key has until it is first changed. It depends only on these
// fields and the key. Deltas rely on it, so it must never change, and
// tensorflow_ckpt_ops/_shipping/ computes the same with stock ops.
struct InitialRows {
  enum Kind { kConstant, kUniform, kNormal, kTruncatedNormal };

  // `key` is an integer, or the Fingerprint64 of a string.
  void Fill(uint64_t key, int64_t width, float* out) const;

  bool operator==(const InitialRows& other) const {
    return std::tie(kind, offset, scale, seed) ==
           std::tie(other.kind, other.offset, other.scale, other.seed);
  }

  // As users store them: the kind, the bits of the two floats, and the seed.
  std::array<int64_t, 4> Numbers() const {
    return {kind, absl::bit_cast<uint32_t>(offset),
            absl::bit_cast<uint32_t>(scale), static_cast<int64_t>(seed)};
  }
  static std::optional<InitialRows> Of(const int64_t* numbers) {
    if (numbers[0] < 0 || numbers[0] > kTruncatedNormal) return std::nullopt;
    return InitialRows{static_cast<Kind>(numbers[0]),
                       absl::bit_cast<float>(uint32_t(numbers[1])),
                       absl::bit_cast<float>(uint32_t(numbers[2])),
                       uint64_t(numbers[3])};
  }

  InitialRows Times(float factor) const {
    return {kind, offset * factor, scale * factor, seed};
  }
  // Whether they differ only by the rounding of such factors.
  bool IsNear(const InitialRows& other) const {
    return kind == other.kind && seed == other.seed &&
           std::abs(offset - other.offset) + std::abs(scale - other.scale) <=
               1e-5f * (std::abs(offset) + std::abs(scale)) + 1e-30f;
  }

  // A value is offset + scale * x, where x is 0, uniform in [0, 1), normal, or
  // normal within two deviations.
  Kind kind = kConstant;
  float offset = 0;
  float scale = 0;
  uint64_t seed = 0;
};

}  // namespace ckpt

#endif  // CC_CATALOG_INITIAL_ROWS_H_
