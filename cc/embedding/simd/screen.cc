// Let a row be a (c + e) and a query b (d + f), with integer codes c and d, and
// every |e| <= 1/2 and |c + e| < bias. Their dot product is then at most
// a b (c.d + sum(|d| / 2 + bias |f|)), and that sum depends on the query alone.
// Minus their squared distance is twice the dot product, less both squares.

#include "cc/embedding/simd/screen.h"

#include <algorithm>
#include <cmath>

namespace ckpt {
namespace {

// Up to this width, a sum of floats errs by at most 2^-13 of its terms. The
// shortened squares and the 0.55 for a half leave room for several such errors.
constexpr int64_t kWidest = 2048;
double SlackOf(double code, double remainder, int bias) {
  return 0.55 * std::abs(code) + bias * std::abs(remainder) + 1;
}

constexpr int kLargestPanel = 64;

}  // namespace

Screen::Screen(const ScreenKernels& kernels, int64_t count, int64_t width,
               bool distance)
    : kernels_(&kernels),
      width_(width),
      distance_(distance),
      codes_(RoundUp(count, kernels.panel) * CodeBytes(width)),
      steps_(RoundUp(count, kernels.panel)),
      squares_(steps_.size()),
      starts_(steps_.size()) {}

std::optional<Screen> Screen::For(const float* queries, int64_t count,
                                  int64_t width, bool distance, int panel) {
  const ScreenKernels* const kernels = FindScreenKernels(panel);
  if (kernels == nullptr || count <= panel / 2 || width < 16 || width > kWidest)
    return std::nullopt;
  Screen screen(*kernels, count, width, distance);
  for (int64_t number = 0; number < count; ++number, queries += width) {
    const float step = screen.StepOf(queries);
    if (std::isnan(step)) return std::nullopt;
    screen.SetQuery(number, queries, step);
  }
  return screen;
}

float Screen::StepOf(const float* query) const {
  float largest = kSmallestRounded;
  for (int64_t at = 0; at < width_; ++at) {
    if (!(std::abs(query[at]) <= kLargestRounded)) return NAN;
    largest = std::max(largest, std::abs(query[at]));
  }
  float step = largest / 127;
  // Stored codes are not negative, so a short sum is furthest from zero where
  // the largest of them meet all the query's codes of one sign. Rounding adds
  // up to a half to each of those.
  const int run = kernels_->short_run,
            room = INT16_MAX / (2 * kernels_->bias - 1) - run / 4;
  for (int64_t first = 0; run > 0 && first < width_; first += run) {
    float sums[2][2] = {};
    for (int64_t at = first; at < std::min(first + run, width_); ++at) {
      float& sum = sums[at / 2 % 2][query[at] < 0];
      sum += std::abs(query[at]);
      step = std::max(step, sum / room);
    }
  }
  return step;
}

void Screen::SetQuery(int64_t number, const float* query, float step) {
  const int panel = kernels_->panel, bias = kernels_->bias;
  int8_t* const codes =
      &codes_[number / panel * panel * CodeBytes(width_) + number % panel * 4];
  double start = 0, square = 0;
  for (int64_t at = 0; at < width_; ++at) {
    const double value = query[at], code = std::round(value / step);
    codes[at / 4 * 4 * panel + at % 4] = code;
    start += SlackOf(code, value / step - code, bias) - bias * code;
    square += value * value;
  }
  starts_[number] = std::ceil(start);
  steps_[number] = distance_ ? 2 * step : step;
  squares_[number] = distance_ ? square * kShortened : 0;
}

void Screen::Round(const char* float_rows, int count, RoundedRows& out) const {
  const int64_t padded = RoundUp(count, RoundedRows::kTile);
  out.count = count;
  out.end = float_rows + count * width_ * 4;
  out.codes.resize(padded * CodeBytes(width_));
  out.steps.resize(padded);
  out.squares.assign(padded, 0);
  kernels_->round_rows(distance_, float_rows, width_, out);
}

int Screen::Keep(const RoundedRows& rows, int64_t first_query,
                 const float* floors, int32_t* kept) const {
  const int panel = kernels_->panel;
  float bars[kLargestPanel];
  for (int i = 0; i < panel; ++i)
    bars[i] = floors[i] + squares_[first_query + i];
  return kernels_->keep_rows(
      {width_, &codes_[first_query * CodeBytes(width_)], &starts_[first_query],
       &steps_[first_query], bars, first_query / panel,
       static_cast<int64_t>(steps_.size()) / panel},
      rows, kept);
}

}  // namespace ckpt
