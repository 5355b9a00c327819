#ifndef CC_EMBEDDING_SIMD_SCREEN_KERNELS_H_
#define CC_EMBEDDING_SIMD_SCREEN_KERNELS_H_

#include <cstdint>
#include <vector>

namespace ckpt {

// Between these, no product overflows, and what underflows is far below a step.
constexpr float kSmallestRounded = 0x1p-40f, kLargestRounded = 0x1p40f;
// Squares are multiplied by this, which leaves room for the errors of floats.
constexpr float kShortened = 1 - 0x1p-9f;

constexpr int64_t RoundUp(int64_t size, int64_t unit) {
  return (size + unit - 1) / unit * unit;
}
// Of one row or query.
constexpr int64_t CodeBytes(int64_t width) { return RoundUp(width, 16); }

// A row is about its step times its codes.
struct RoundedRows {
  // The vectors have room for a multiple of so many rows.
  static constexpr int kTile = 6;

  std::vector<uint8_t> codes;
  std::vector<float> steps, squares;
  int count;
  // Of the float rows. What follows is prefetched.
  const char* end;
};

// One panel of rounded queries.
struct RoundedPanel {
  int64_t width;
  // [width / 4, panel, 4].
  const int8_t* codes;
  // What each product of codes starts from.
  const int32_t* starts;
  const float* steps;
  // Floors plus squares.
  const float* bars;
  // This is panel `number` of `count`, and prefetches that share of the rows.
  int64_t number, count;
};

// The inner loops of a Screen for one instruction set.
struct ScreenKernels {
  // How many queries are tried at once.
  int panel;
  // A row's codes lie strictly within this of zero, and are stored plus it.
  int bias;
  // If not 0, the products of so many columns are added in two 16-bit sums.
  // The sums take pairs of columns in turn, and must not overflow.
  int short_run;

  void (*round_rows)(bool distance, const char* rows, int64_t width,
                     RoundedRows& out);
  // Lists the rows that reach a bar, and returns their number.
  int (*keep_rows)(const RoundedPanel&, const RoundedRows&, int32_t* kept);
};

// Null if this CPU runs none with such a panel.
const ScreenKernels* FindScreenKernels(int panel);

}  // namespace ckpt

#endif  // CC_EMBEDDING_SIMD_SCREEN_KERNELS_H_
