#ifndef CC_SEARCH_INDEX_SPACE_H_
#define CC_SEARCH_INDEX_SPACE_H_

#include <vector>

#include "cc/embedding/simd/screen_kernels.h"
#include "cc/search/search.h"

namespace ckpt {

// Where an index has its vectors: moved to an origin, padded, and rotated at
// random, so that each coordinate is about normal and fixed levels can code it.
// Stored indexes depend on every step. Thread-safe.
class IndexSpace {
 public:
  static int64_t PaddedWidth(int64_t width) { return RoundUp(width, 8); }

  // Only a vector that is finite and not huge has a place.
  static bool IsRegular(const float* vector, int64_t width);

  // `origin` is as wide as a row.
  IndexSpace(std::vector<float> origin, uint64_t seed);

  int64_t width() const { return PaddedWidth(origin_.size()); }

  // Writes width() values for `factor` times a regular vector.
  void Place(const float* vector, double factor, float* out) const;

 private:
  std::vector<float> origin_;
  // Of the Hadamard transforms, which is a power of two.
  int64_t span_;
  // For each round and coordinate: a sign, and what keeps the length.
  std::vector<float> factors_;
};

// Computed in double, so that no square overflows or vanishes.
double LengthOf(const float* vector, int64_t width);

// What scales a vector of this length to 1, or leaves it zero.
inline double Reciprocal(double length) { return length > 0 ? 1 / length : 1; }

}  // namespace ckpt

#endif  // CC_SEARCH_INDEX_SPACE_H_
