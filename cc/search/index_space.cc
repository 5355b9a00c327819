#include "cc/search/index_space.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "absl/numeric/bits.h"

namespace ckpt {
namespace {

constexpr int kRotationRounds = 4;

// Replaces each pair by its sum and its difference.
[[gnu::always_inline]] inline void Butterflies(float* __restrict low,
                                               float* __restrict high,
                                               int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const float sum = low[i] + high[i];
    high[i] = low[i] - high[i], low[i] = sum;
  }
}

// It multiplies lengths by the root of `size`, which is at least 8.
void Hadamard(float* values, int64_t size) {
  for (float* at = values; at < values + size; at += 4) {
    const float a = at[0] + at[1], b = at[0] - at[1], c = at[2] + at[3],
                d = at[2] - at[3];
    at[0] = a + c, at[1] = b + d, at[2] = a - c, at[3] = b - d;
  }
  for (int64_t half = 4; half < size; half *= 2) {
    for (float* pair = values; pair < values + size; pair += 2 * half) {
      for (float* at = pair; at < pair + half; at += 4)
        Butterflies(at, at + half, 4);
    }
  }
}

// Rounds take the first coordinates and the last ones in turn.
int64_t StartOfSpan(int round, int64_t span, int64_t width) {
  return round % 2 == 0 ? 0 : width - span;
}

}  // namespace

bool IndexSpace::IsRegular(const float* vector, int64_t width) {
  int irregular = 0;
  for (int64_t at = 0; at < width; ++at)
    irregular |= !(std::abs(vector[at]) <= kLargestRounded);
  return !irregular;
}

IndexSpace::IndexSpace(std::vector<float> origin, uint64_t seed)
    : origin_(std::move(origin)),
      span_(absl::bit_floor<uint64_t>(width())),
      factors_(kRotationRounds * width()) {
  // The standard fixes this engine's numbers.
  std::mt19937_64 random(seed);
  const float outside = std::sqrt(0.5), inside = std::sqrt(0.5 / span_);
  float* factor = factors_.data();
  for (int round = 0; round < kRotationRounds; ++round) {
    const int64_t start = StartOfSpan(round, span_, width());
    uint64_t signs = 0;
    for (int64_t at = 0; at < width(); ++at, signs >>= 1) {
      if (at % 64 == 0) signs = random();
      *factor++ = (IsRow(at - start, span_) ? inside : outside) *
                  (1 - 2 * static_cast<int>(signs & 1));
    }
  }
}

void IndexSpace::Place(const float* vector, double factor, float* out) const {
  const int64_t given = origin_.size(), size = width();
  for (int64_t at = 0; at < given; ++at)
    out[at] = static_cast<float>(vector[at] * factor) - origin_[at];
  std::fill(out + given, out + size, 0);
  for (int round = 0; round < kRotationRounds; ++round) {
    const float* const factors = &factors_[round * size];
    for (int64_t at = 0; at < size; ++at) out[at] *= factors[at];
    Hadamard(out + StartOfSpan(round, span_, size), span_);
    // The two spans may hardly overlap.
    Butterflies(out, out + size / 2, size / 2);
  }
}

double LengthOf(const float* vector, int64_t width) {
  double sums[4] = {};
  for (int64_t at = 0; at < width; ++at)
    sums[at % 4] += static_cast<double>(vector[at]) * vector[at];
  return std::sqrt(sums[0] + sums[1] + sums[2] + sums[3]);
}

}  // namespace ckpt
