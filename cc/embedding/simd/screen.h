#ifndef CC_EMBEDDING_SIMD_SCREEN_H_
#define CC_EMBEDDING_SIMD_SCREEN_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "cc/embedding/simd/screen_kernels.h"

namespace ckpt {

// Rules rows out of a search by a product of 8-bit integers, which takes a
// fraction of the time of one of floats. It adds all that rounding could have
// lost, so it keeps every row whose float score reaches a floor. Thread-safe.
class Screen {
 public:
  // For dot products or distances, as in Scoring, of `panel` queries at a time.
  // There is none if the CPU lacks the instructions, or if these queries would
  // gain nothing.
  static std::optional<Screen> For(const float* queries, int64_t count,
                                   int64_t width, bool distance, int panel);

  void Round(const char* float_rows, int count, RoundedRows& out) const;

  // Lists the rows that may reach a floor of the panel that starts at
  // `first_query`, and returns their number. `floors` are that panel's, and the
  // spare ones are NaN.
  int Keep(const RoundedRows& rows, int64_t first_query, const float* floors,
           int32_t* kept) const;

 private:
  Screen(const ScreenKernels& kernels, int64_t count, int64_t width,
         bool distance);
  // The least step at which no code and no sum overflows. NaN if the query is
  // too large to round.
  float StepOf(const float* query) const;
  void SetQuery(int64_t number, const float* query, float step);

  const ScreenKernels* kernels_;
  int64_t width_;
  bool distance_;
  // One panel after the other, as in RoundedPanel.
  std::vector<int8_t> codes_;
  std::vector<float> steps_, squares_;
  // The most that rounding can take from a product of codes, less what the
  // rows' bias adds.
  std::vector<int32_t> starts_;
};

}  // namespace ckpt

#endif  // CC_EMBEDDING_SIMD_SCREEN_H_
