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

double Uniform(uint64_t bits) { return int64_t(bits >> 40) * 0x1p-24; }

double Normal(uint64_t bits) {
  return std::sqrt(-2 * std::log(1 - Uniform(bits))) *
         std::cos(2 * M_PI * (int64_t(bits & 0xffffff) * 0x1p-24));
}

}  // namespace

void InitialRows::Fill(uint64_t key, int64_t width, float* out) const {
  if (kind == kConstant) return void(std::fill_n(out, width, offset));
  const uint64_t start = Scrambled(key ^ Scrambled(seed));
  for (int64_t i = 0; i < width; ++i) {
    uint64_t bits = Scrambled(start + (i + 1) * 0x9e3779b97f4a7c15);
    double x = kind == kUniform ? Uniform(bits) : Normal(bits);
    while (kind == kTruncatedNormal && std::abs(x) > 2)
      x = Normal(bits = Scrambled(bits + 1));
    out[i] = offset + scale * x;
  }
}

}  // namespace ckpt
