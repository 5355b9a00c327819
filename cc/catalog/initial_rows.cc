#include "cc/catalog/initial_rows.h"

#include <algorithm>
#include <cmath>

namespace ckpt {
namespace {

// The finalizer of SplitMix64.
uint64_t Scrambled(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

}  // namespace

void InitialRows::Fill(uint64_t key, int64_t width, float* out) const {
  if (kind == kConstant) return void(std::fill_n(out, width, offset));
  const uint64_t start = Scrambled(key ^ Scrambled(seed));
  for (int64_t i = 0; i < width; ++i) {
    const uint64_t bits = Scrambled(start + (i + 1) * 0x9e3779b97f4a7c15);
    const double first = int64_t(bits >> 40) * 0x1p-24,
                 second = int64_t(bits & 0xffffff) * 0x1p-24;
    out[i] = offset + scale * (kind == kUniform
                                   ? first
                                   : std::sqrt(-2 * std::log(1 - first)) *
                                         std::cos(2 * M_PI * second));
  }
}

}  // namespace ckpt
