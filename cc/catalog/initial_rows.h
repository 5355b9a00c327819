#ifndef CC_CATALOG_INITIAL_ROWS_H_
#define CC_CATALOG_INITIAL_ROWS_H_

#include <cstdint>
#include <tuple>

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

  // A value is offset + scale * x, where x is 0, uniform in [0, 1), normal, or
  // normal within two deviations.
  Kind kind = kConstant;
  float offset = 0;
  float scale = 0;
  uint64_t seed = 0;
};

}  // namespace ckpt

#endif  // CC_CATALOG_INITIAL_ROWS_H_
