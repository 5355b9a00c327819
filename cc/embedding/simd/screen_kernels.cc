// Highway compiles this file once for each instruction set.

#include "cc/embedding/simd/screen_kernels.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "cc/embedding/simd/vector_kernels.h"

#define HWY_WANT_AVX3_DL
#define CKPT_WIDEST_TARGET HWY_AVX3_DL
#include "cc/embedding/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/embedding/simd/screen_kernels.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

#if HWY_TARGET == HWY_AVX3_DL || HWY_TARGET == HWY_AVX2
HWY_BEFORE_NAMESPACE();
namespace ckpt::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::CappedTag<float, 16> kFloats;
constexpr hn::RebindToSigned<decltype(kFloats)> kIntegers;
constexpr hn::Repartition<uint8_t, decltype(kFloats)> kBytes;
constexpr hn::RebindToSigned<decltype(kBytes)> kSignedBytes;
constexpr hn::Rebind<uint8_t, decltype(kFloats)> kCodes;
constexpr int kLanes = hn::MaxLanes(kFloats), kTileRows = RoundedRows::kTile;
using Sums = hn::Vec<decltype(kIntegers)>;
using RowCodes = hn::Vec<decltype(kBytes)>;
using QueryCodes = hn::Vec<decltype(kSignedBytes)>;

// Both are in assembly, since GCC copies and spills sums around the intrinsics.
#if HWY_TARGET == HWY_AVX3_DL
constexpr int kVectors = 4, kBias = 128, kShortRun = 0;

HWY_INLINE Sums AddProducts(RowCodes row, QueryCodes queries, Sums sums) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(row.raw), "v"(queries.raw));
  return sums;
}
#else
// Each lane of the sums is two 16-bit sums.
constexpr int kVectors = 2, kBias = 64, kShortRun = 64;

HWY_INLINE Sums AddProducts(RowCodes row, QueryCodes queries, Sums sums) {
  Sums pairs;
  asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
      : "+x"(sums.raw), "=&x"(pairs.raw)
      : "x"(row.raw), "x"(queries.raw));
  return sums;
}
#endif
constexpr int kPanel = kVectors * kLanes;

// Calls use(at, values) for each vector of a row. The last is padded with
// zeros.
template <typename User>
HWY_INLINE void ForEachVector(const char* row, int64_t width, User use) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(row);
  int64_t at = 0;
  for (; at + 4 * kLanes <= width; at += 4 * kLanes) {
    HWY_UNROLL(4)
    for (int v = 0; v < 4; ++v)
      use(at + v * kLanes,
          hn::BitCast(kFloats,
                      hn::LoadU(kBytes, bytes + (at + v * kLanes) * 4)));
  }
  for (; at + kLanes <= width; at += kLanes)
    use(at, hn::BitCast(kFloats, hn::LoadU(kBytes, bytes + at * 4)));
  if (at < width)
    use(at, hn::BitCast(kFloats,
                        hn::LoadN(kBytes, bytes + at * 4, (width - at) * 4)));
}

// Two passes, so that no row waits for its own division. A row with a NaN gets
// arbitrary codes, since it reaches no floor.
template <bool kDistance>
void RoundEachRow(const char* rows, int count, int64_t width, uint8_t* codes,
                  float* steps, float* squares) {
  using Vector = hn::Vec<decltype(kFloats)>;
  for (int i = 0; i < count; ++i) {
    auto largest = hn::Set(kFloats, kSmallestRounded), sum = hn::Zero(kFloats);
    ForEachVector(rows + i * width * 4, width,
                  [&](int64_t, Vector values) HWY_ATTR {
                    largest = hn::Max(largest, hn::Abs(values));
                    if (kDistance) sum = hn::MulAdd(values, values, sum);
                  });
    steps[i] = hn::ReduceMax(kFloats, largest) * (1.f / (kBias - 1));
    if (kDistance) squares[i] = hn::ReduceSum(kFloats, sum) * kShortened;
  }
  // Adding this leaves the nearest integer, plus the bias, in the lowest byte.
  const auto rounder = hn::Set(kFloats, 0x1.8p23f + kBias);
  for (int i = 0; i < count;
       ++i, rows += width * 4, codes += CodeBytes(width)) {
    const auto factor = hn::Set(kFloats, 1 / steps[i]);
    ForEachVector(rows, width, [&](int64_t at, Vector values) HWY_ATTR {
      const auto bits = hn::BitCast(hn::RebindToUnsigned<decltype(kFloats)>(),
                                    hn::MulAdd(values, factor, rounder));
      hn::StoreU(hn::TruncateTo(kCodes, bits), kCodes, codes + at);
    });
    // A row that is too large to round passes every bar.
    if (!(steps[i] * (kBias - 1) <= kLargestRounded))
      steps[i] = 0, squares[i] = -INFINITY;
  }
}

void RoundRows(bool distance, const char* rows, int64_t width,
               RoundedRows& out) {
  (distance ? RoundEachRow<true>
            : RoundEachRow<false>)(rows, out.count, width, out.codes.data(),
                                   out.steps.data(), out.squares.data());
}

using Tile = Sums[kTileRows][kVectors];

// Adds the columns from `at` to before `end`, sixteen at a time: past the
// width, the queries' codes are zero. Each step of four prefetches the next
// `pace` bytes at `upcoming`.
HWY_INLINE void AddColumns(const RoundedPanel& panel, const uint8_t* codes,
                           int64_t at, int64_t end, const char*& upcoming,
                           int64_t pace, Tile& sums) {
  const int64_t stride = CodeBytes(panel.width);
  const int8_t* columns = panel.codes + at * kPanel;
  do {
    HWY_UNROLL(4)
    for (int step = 0; step < 4; ++step, at += 4, columns += 4 * kPanel) {
      __builtin_prefetch(upcoming, 0, 2);
      __builtin_prefetch(upcoming + pace / 2, 0, 2);
      upcoming += pace;
      QueryCodes queries[kVectors];
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v)
        queries[v] = hn::LoadU(kSignedBytes, columns + v * kLanes * 4);
      HWY_UNROLL(8)
      for (int r = 0; r < kTileRows; ++r) {
        int32_t four;
        std::memcpy(&four, codes + r * stride + at, 4);
        const auto row = hn::BitCast(kBytes, hn::Set(kIntegers, four));
        HWY_UNROLL(8)
        for (int v = 0; v < kVectors; ++v)
          sums[r][v] = AddProducts(row, queries[v], sums[r][v]);
      }
    }
  } while (at < end);
}

// Calls use(row, vector) for each vector of a tile.
template <typename User>
HWY_INLINE void ForEachOfTile(User use) {
  HWY_UNROLL(8)
  for (int r = 0; r < kTileRows; ++r) {
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) use(r, v);
  }
}

// The products of the short run of columns that starts at `at`.
HWY_INLINE void MultiplyRun(const RoundedPanel& panel, const uint8_t* codes,
                            int64_t at, const char*& upcoming, int64_t pace,
                            Tile& sums) {
  const hn::Repartition<int16_t, decltype(kFloats)> shorts;
  ForEachOfTile([&](int r, int v)
                    HWY_ATTR { sums[r][v] = hn::Zero(kIntegers); });
  AddColumns(panel, codes, at, std::min(at + kShortRun, panel.width), upcoming,
             pace, sums);
  ForEachOfTile([&](int r, int v) HWY_ATTR {
    sums[r][v] = hn::WidenMulPairwiseAdd(
        kIntegers, hn::BitCast(shorts, sums[r][v]), hn::Set(shorts, 1));
  });
}

// The panel's starts plus the products of all columns.
HWY_INLINE void MultiplyTile(const RoundedPanel& panel, const uint8_t* codes,
                             const char*& upcoming, int64_t pace, Tile& sums) {
  const auto start = [&](int v) HWY_ATTR {
    return hn::LoadU(kIntegers, panel.starts + v * kLanes);
  };
  if constexpr (kShortRun == 0) {
    ForEachOfTile([&](int r, int v) HWY_ATTR { sums[r][v] = start(v); });
    return AddColumns(panel, codes, 0, panel.width, upcoming, pace, sums);
  }
  // The first run stands apart, since only a second one spills the sums.
  MultiplyRun(panel, codes, 0, upcoming, pace, sums);
  ForEachOfTile([&](int r, int v)
                    HWY_ATTR { sums[r][v] = hn::Add(sums[r][v], start(v)); });
  for (int64_t at = kShortRun; HWY_UNLIKELY(at < panel.width);
       at += kShortRun) {
    Tile more;
    MultiplyRun(panel, codes, at, upcoming, pace, more);
    ForEachOfTile([&](int r, int v) HWY_ATTR {
      sums[r][v] = hn::Add(sums[r][v], more[r][v]);
    });
  }
}

// A bit for each row of a tile that reaches a bar.
HWY_INLINE unsigned ScreenTile(const RoundedPanel& panel, const uint8_t* codes,
                               const float* steps, const float* squares,
                               const char*& upcoming, int64_t pace) {
  Tile sums;
  MultiplyTile(panel, codes, upcoming, pace, sums);
  hn::Mask<decltype(kFloats)> of_row[kTileRows];
  auto any = hn::MaskFalse(kFloats);
  HWY_UNROLL(8)
  for (int r = 0; r < kTileRows; ++r) {
    of_row[r] = hn::MaskFalse(kFloats);
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) {
      const auto bound =
          hn::MulSub(hn::Mul(hn::ConvertTo(kFloats, sums[r][v]),
                             hn::LoadU(kFloats, panel.steps + v * kLanes)),
                     hn::Set(kFloats, steps[r]),
                     hn::LoadU(kFloats, panel.bars + v * kLanes));
      of_row[r] =
          hn::Or(of_row[r], hn::Ge(bound, hn::Set(kFloats, squares[r])));
    }
    any = hn::Or(any, of_row[r]);
  }
  if (hn::AllFalse(kFloats, any)) return 0;
  unsigned reached = 0;
  HWY_UNROLL(8)
  for (int r = 0; r < kTileRows; ++r)
    reached |= unsigned{!hn::AllFalse(kFloats, of_row[r])} << r;
  return reached;
}

int KeepRows(const RoundedPanel& panel, const RoundedRows& rows,
             int32_t* kept) {
  const int64_t pace = kTileRows * 4 * sizeof(float) / panel.count;
  const char* upcoming =
      rows.end + rows.count * panel.width * 4 * panel.number / panel.count;
  int found = 0;
  for (int first = 0; first < rows.count; first += kTileRows) {
    const unsigned reached =
        ScreenTile(panel, &rows.codes[first * CodeBytes(panel.width)],
                   &rows.steps[first], &rows.squares[first], upcoming, pace);
    for (int r = 0; reached >> r != 0 && first + r < rows.count; ++r) {
      if (reached >> r & 1) kept[found++] = first + r;
    }
  }
  return found;
}

constexpr ScreenKernels kScreenKernels = {kPanel, kBias, kShortRun, RoundRows,
                                          KeepRows};

}  // namespace
}  // namespace ckpt::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if HWY_ONCE
namespace ckpt {

const ScreenKernels* FindScreenKernels([[maybe_unused]] int panel) {
#if defined(__x86_64__)
  static const int64_t targets = SupportedTargets();
  if (panel == N_AVX3_DL::kScreenKernels.panel && (targets & HWY_AVX3_DL))
    return &N_AVX3_DL::kScreenKernels;
  if (panel == N_AVX2::kScreenKernels.panel && (targets & HWY_AVX2))
    return &N_AVX2::kScreenKernels;
#endif
  return nullptr;
}

}  // namespace ckpt
#endif
