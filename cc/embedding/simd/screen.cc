// Let a row be a (c + e) and a query b (d + f), with integer codes c and d, and
// every |c| <= 127 and |e| <= 1/2. Their dot product is then at most
// a b (c.d + sum(|d| / 2 + 127.5 |f|)), and that sum depends on the query
// alone. Minus their squared distance is twice the dot product, less both
// squares.

#include "cc/embedding/simd/screen.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#define HWY_IS_DEBUG_BUILD 0
#define HWY_COMPILE_ONLY_STATIC
#if defined(__x86_64__)
#define HWY_BASELINE_TARGETS HWY_AVX3_DL
#endif
#include "hwy/highway.h"

namespace ckpt {
namespace {

// Between these, no product overflows, and what underflows is far below a step.
constexpr float kSmallest = 0x1p-40f, kLargest = 0x1p40f;
// Up to this width, a sum of floats errs by at most 2^-13 of its terms. The
// shortened squares and the 0.55 for a half leave room for several such errors.
constexpr int64_t kWidest = 2048;
constexpr float kShortened = 1 - 0x1p-9f;
double SlackOf(double code, double remainder) {
  return 0.55 * std::abs(code) + 128 * std::abs(remainder) + 1;
}

constexpr int kTileRows = 6;
constexpr int64_t RoundUp(int64_t size, int64_t unit) {
  return (size + unit - 1) / unit * unit;
}
constexpr int64_t CodeBytes(int64_t width) { return RoundUp(width, 16); }

bool CpuMultipliesBytes() {
#if defined(__x86_64__)
  // Every CPU with these also has the other features of AVX3_DL.
  return __builtin_cpu_supports("avx512vnni") &&
         __builtin_cpu_supports("avx512vbmi2");
#else
  return false;
#endif
}

// One panel of queries.
struct Panel {
  int64_t width;
  const int8_t* codes;
  const int32_t* starts;
  const float* steps;
  // Floors plus squares.
  const float* bars;
};

}  // namespace
}  // namespace ckpt

HWY_BEFORE_NAMESPACE();
namespace ckpt::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::CappedTag<float, 16> kFloats;
constexpr hn::RebindToSigned<decltype(kFloats)> kIntegers;
constexpr hn::Repartition<uint8_t, decltype(kFloats)> kBytes;
constexpr hn::RebindToSigned<decltype(kBytes)> kSignedBytes;
constexpr hn::Rebind<uint8_t, decltype(kFloats)> kCodes;
constexpr int kLanes = hn::MaxLanes(kFloats),
              kVectors = Screen::kPanel / kLanes;

HWY_INLINE auto PartOfRow(const char* row, int64_t at, int64_t width) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(row) + at * 4;
  return hn::BitCast(kFloats, at + kLanes <= width
                                  ? hn::LoadU(kBytes, bytes)
                                  : hn::LoadN(kBytes, bytes, (width - at) * 4));
}

// Two passes, so that no row waits for its own division. A row with a NaN gets
// arbitrary codes, since it reaches no floor.
template <bool kDistance>
void RoundRows(const char* rows, int count, int64_t width, uint8_t* codes,
               float* steps, float* squares) {
  for (int i = 0; i < count; ++i) {
    auto largest = hn::Set(kFloats, kSmallest), sum = hn::Zero(kFloats);
    for (int64_t at = 0; at < width; at += kLanes) {
      const auto values = PartOfRow(rows + i * width * 4, at, width);
      largest = hn::Max(largest, hn::Abs(values));
      if (kDistance) sum = hn::MulAdd(values, values, sum);
    }
    steps[i] = hn::ReduceMax(kFloats, largest) * (1.f / 127);
    if (kDistance) squares[i] = hn::ReduceSum(kFloats, sum) * kShortened;
  }
  // Adding this leaves the nearest integer, plus 128, in the lowest byte.
  const auto rounder = hn::Set(kFloats, 0x1.8p23f + 128);
  for (int i = 0; i < count;
       ++i, rows += width * 4, codes += CodeBytes(width)) {
    const auto factor = hn::Set(kFloats, 1 / steps[i]);
    for (int64_t at = 0; at < width; at += kLanes) {
      const auto sums = hn::MulAdd(PartOfRow(rows, at, width), factor, rounder);
      hn::StoreU(
          hn::TruncateTo(
              kCodes,
              hn::BitCast(hn::RebindToUnsigned<decltype(kFloats)>(), sums)),
          kCodes, codes + at);
    }
    // A row that is too large to round passes every bar.
    if (!(steps[i] * 127 <= kLargest)) steps[i] = 0, squares[i] = -INFINITY;
  }
}

template <typename Codes, typename SignedCodes, typename Sums>
HWY_INLINE Sums AddProducts(Codes row, SignedCodes queries, Sums sums) {
#if HWY_TARGET == HWY_AVX3_DL
  // Around the intrinsic, GCC copies every sum twice and spills.
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(row.raw), "v"(queries.raw));
  return sums;
#else
  return hn::SumOfMulQuadAccumulate(kIntegers, row, queries, sums);
#endif
}

// A bit for each row of a tile that reaches a bar. It prefetches as many float
// rows at `upcoming`.
HWY_INLINE unsigned ScreenTile(const Panel& panel, const uint8_t* codes,
                               const float* steps, const float* squares,
                               const char* upcoming) {
  const int64_t stride = CodeBytes(panel.width);
  hn::Vec<decltype(kIntegers)> sums[kTileRows][kVectors];
  HWY_UNROLL(8)
  for (int r = 0; r < kTileRows; ++r) {
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v)
      sums[r][v] = hn::LoadU(kIntegers, panel.starts + v * kLanes);
  }
  int64_t at = 0;
  do {
    __builtin_prefetch(upcoming + at * kTileRows * 4, 0, 2);
    __builtin_prefetch(upcoming + at * kTileRows * 4 + 48, 0, 2);
    hn::Vec<decltype(kSignedBytes)> queries[kVectors];
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v)
      queries[v] = hn::LoadU(
          kSignedBytes, panel.codes + at * Screen::kPanel + v * kLanes * 4);
    HWY_UNROLL(8)
    for (int r = 0; r < kTileRows; ++r) {
      int32_t four;
      std::memcpy(&four, codes + r * stride + at, 4);
      const auto row = hn::BitCast(kBytes, hn::Set(kIntegers, four));
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v)
        sums[r][v] = AddProducts(row, queries[v], sums[r][v]);
    }
  } while ((at += 4) < panel.width);
  unsigned reached = 0;
  HWY_UNROLL(8)
  for (int r = 0; r < kTileRows; ++r) {
    auto any = hn::MaskFalse(kFloats);
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) {
      const auto bound =
          hn::MulSub(hn::Mul(hn::ConvertTo(kFloats, sums[r][v]),
                             hn::LoadU(kFloats, panel.steps + v * kLanes)),
                     hn::Set(kFloats, steps[r]),
                     hn::LoadU(kFloats, panel.bars + v * kLanes));
      any = hn::Or(any, hn::Ge(bound, hn::Set(kFloats, squares[r])));
    }
    reached |= unsigned{!hn::AllFalse(kFloats, any)} << r;
  }
  return reached;
}

int KeepRows(const Panel& panel, const Screen::RoundedRows& rows,
             int32_t* kept) {
  int found = 0;
  for (int first = 0; first < rows.count; first += kTileRows) {
    const unsigned reached = ScreenTile(
        panel, &rows.codes[first * CodeBytes(panel.width)], &rows.steps[first],
        &rows.squares[first], rows.end + first * panel.width * 4);
    for (int r = 0; reached >> r != 0 && first + r < rows.count; ++r) {
      if (reached >> r & 1) kept[found++] = first + r;
    }
  }
  return found;
}

}  // namespace
}  // namespace ckpt::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace ckpt {

Screen::Screen(int64_t count, int64_t width, bool distance)
    : width_(width),
      distance_(distance),
      codes_(RoundUp(count, kPanel) * CodeBytes(width)),
      steps_(RoundUp(count, kPanel)),
      squares_(steps_.size()),
      starts_(steps_.size()) {}

std::optional<Screen> Screen::For(const float* queries, int64_t count,
                                  int64_t width, bool distance) {
  if (!CpuMultipliesBytes() || count <= kPanel / 2 || width < 16 ||
      width > kWidest)
    return std::nullopt;
  Screen screen(count, width, distance);
  for (int64_t number = 0; number < count; ++number) {
    if (!screen.SetQuery(number, queries + number * width)) return std::nullopt;
  }
  return screen;
}

bool Screen::SetQuery(int64_t number, const float* query) {
  float largest = kSmallest;
  for (int64_t at = 0; at < width_; ++at) {
    if (!(std::abs(query[at]) <= kLargest)) return false;
    largest = std::max(largest, std::abs(query[at]));
  }
  const float step = largest / 127;
  int8_t* const codes = &codes_[number / kPanel * kPanel * CodeBytes(width_) +
                                number % kPanel * 4];
  double start = 0, square = 0;
  for (int64_t at = 0; at < width_; ++at) {
    const double value = query[at], code = std::round(value / step);
    codes[at / 4 * 4 * kPanel + at % 4] = code;
    start += SlackOf(code, value / step - code) - 128 * code;
    square += value * value;
  }
  starts_[number] = std::ceil(start);
  steps_[number] = distance_ ? 2 * step : step;
  squares_[number] = distance_ ? square * kShortened : 0;
  return true;
}

void Screen::Round(const char* float_rows, int count, RoundedRows& out) const {
  const int64_t padded = RoundUp(count, kTileRows);
  out.count = count;
  out.end = float_rows + count * width_ * 4;
  out.codes.resize(padded * CodeBytes(width_));
  out.steps.resize(padded);
  out.squares.assign(padded, 0);
  (distance_ ? HWY_NAMESPACE::RoundRows<true>
             : HWY_NAMESPACE::RoundRows<false>)(float_rows, count, width_,
                                                out.codes.data(),
                                                out.steps.data(),
                                                out.squares.data());
}

int Screen::Keep(const RoundedRows& rows, int64_t first_query,
                 const float* floors, int32_t* kept) const {
  float bars[kPanel];
  for (int i = 0; i < kPanel; ++i)
    bars[i] = floors[i] + squares_[first_query + i];
  return HWY_NAMESPACE::KeepRows(
      {width_, &codes_[first_query * CodeBytes(width_)], &starts_[first_query],
       &steps_[first_query], bars},
      rows, kept);
}

}  // namespace ckpt
