// Highway compiles this file once for each instruction set.

#include "cc/embedding/simd/code_kernels.h"

#include <algorithm>
#include <cmath>
#include <string_view>

#include "cc/embedding/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/embedding/simd/code_kernels.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace ckpt::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, 8>;
using Vector = hn::Vec<Floats>;
using Bytes = hn::CappedTag<uint8_t, 64>;
using Shorts = hn::Repartition<uint16_t, Bytes>;
using EightShorts = hn::FixedTag<uint16_t, 8>;
constexpr Floats kFloats;
constexpr int kLanes = hn::MaxLanes(kFloats),
              kByteLanes = hn::MaxLanes(Bytes());

// A table's bytes lie within this of their middle, so that two can be added.
constexpr int kTableMiddle = 63;
// The sums of so many bytes of codes fit in 16 bits.
constexpr int64_t kSummedBytes = 16 * 512;

template <typename Tag>
HWY_INLINE hn::Vec<Tag> LoadAnywhere(Tag tag, const char* bytes) {
  return hn::BitCast(tag, hn::LoadU(hn::Repartition<uint8_t, Tag>(),
                                    reinterpret_cast<const uint8_t*>(bytes)));
}

float Dot(const float* left, const float* right, int64_t width) {
  Vector sums[4] = {hn::Zero(kFloats), hn::Zero(kFloats), hn::Zero(kFloats),
                    hn::Zero(kFloats)};
  int64_t at = 0;
  for (; at + 4 * kLanes <= width; at += 4 * kLanes) {
    HWY_UNROLL(4)
    for (int v = 0; v < 4; ++v)
      sums[v] =
          hn::MulAdd(hn::LoadU(kFloats, left + at + v * kLanes),
                     hn::LoadU(kFloats, right + at + v * kLanes), sums[v]);
  }
  for (; at < width; at += kLanes)
    sums[0] = hn::MulAdd(hn::LoadU(kFloats, left + at),
                         hn::LoadU(kFloats, right + at), sums[0]);
  return hn::ReduceSum(
      kFloats, hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])));
}

void DotRows(const float* query, int64_t width, const char* rows, int64_t count,
             float* products) {
  constexpr int kTogether = 6;
  const hn::Rebind<hwy::bfloat16_t, Floats> narrow;
  for (int64_t first = 0; first < count; first += kTogether) {
    const char* starts[kTogether];
    Vector sums[kTogether];
    HWY_UNROLL(6)
    for (int r = 0; r < kTogether; ++r) {
      starts[r] = rows + std::min(first + r, count - 1) * width * 2;
      sums[r] = hn::Zero(kFloats);
    }
    for (int64_t at = 0; at < width; at += kLanes) {
      __builtin_prefetch(starts[0] + (width + at) * kTogether * 2);
      __builtin_prefetch(starts[0] + (width + at) * kTogether * 2 + 64);
      const Vector part = hn::LoadU(kFloats, query + at);
      HWY_UNROLL(6)
      for (int r = 0; r < kTogether; ++r)
        sums[r] = hn::MulAdd(
            hn::PromoteTo(kFloats, LoadAnywhere(narrow, starts[r] + at * 2)),
            part, sums[r]);
    }
    HWY_UNROLL(6)
    for (int r = 0; r < kTogether; ++r)
      products[std::min(first + r, count - 1)] =
          hn::ReduceSum(kFloats, sums[r]);
  }
}

float MakeTable(const float* query, int64_t width, uint8_t* table) {
  float largest = 1e-30, levels[2][16];
  for (int64_t at = 0; at < width; at += 2)
    largest = std::max(largest, std::abs(query[at]) + std::abs(query[at + 1]));
  const float step = largest * kCodeLevels[3] / kTableMiddle;
  for (int bits = 0; bits < 16; ++bits) {
    levels[0][bits] = kCodeLevels[bits % 4] / step;
    levels[1][bits] = kCodeLevels[bits / 4] / step;
  }
  const hn::Rebind<uint8_t, Floats> narrow;
  for (int64_t at = 0; at < width; at += 2, table += 16) {
    HWY_UNROLL(4)
    for (int bits = 0; bits < 16; bits += kLanes) {
      Vector sum = hn::Set(kFloats, kTableMiddle);
      for (const int part : {0, 1})
        sum = hn::MulAdd(hn::LoadU(kFloats, levels[part] + bits),
                         hn::Set(kFloats, query[at + part]), sum);
      hn::StoreU(hn::DemoteTo(narrow, hn::NearestInt(sum)), narrow,
                 table + bits);
    }
  }
  return step;
}

template <typename Tag>
HWY_INLINE hn::Vec<EightShorts> SumOfBlocks(Tag, hn::Vec<Tag> values) {
  if constexpr (hn::MaxLanes(Tag()) == 8) {
    return values;
  } else {
    const hn::Half<Tag> half;
    return SumOfBlocks(half, hn::Add(hn::LowerHalf(half, values),
                                     hn::UpperHalf(half, values)));
  }
}

// Adds up each row's entries of the table, for up to kSummedBytes of codes.
HWY_INLINE void SumEntries(const uint8_t* table, const char* codes,
                           const char* ahead, int64_t size, uint16_t* totals) {
  const Bytes bytes;
  const Shorts shorts;
  // For the low bits and the high: all bytes in pairs, and the odd ones alone.
  hn::Vec<Shorts> pairs[2] = {hn::Zero(shorts), hn::Zero(shorts)},
                  odd[2] = {hn::Zero(shorts), hn::Zero(shorts)};
  for (int64_t line = 0; line < size; line += 64) {
    __builtin_prefetch(ahead + line);
    constexpr int kAdded = kByteLanes == 64 ? 1 : 2;
    HWY_UNROLL(2)
    for (int64_t first = 0; first < 64; first += kAdded * kByteLanes) {
      hn::Vec<Bytes> found[2] = {hn::Zero(bytes), hn::Zero(bytes)};
      HWY_UNROLL(2)
      for (int v = 0; v < kAdded; ++v) {
        const int64_t at = line + first + v * kByteLanes;
        const auto entries = hn::LoadU(bytes, table + at),
                   bits = LoadAnywhere(bytes, codes + at);
        found[0] = hn::Add(
            found[0],
            hn::TableLookupBytes(entries, hn::And(bits, hn::Set(bytes, 15))));
        found[1] = hn::Add(
            found[1], hn::TableLookupBytes(entries, hn::ShiftRight<4>(bits)));
      }
      HWY_UNROLL(2)
      for (int half = 0; half < 2; ++half) {
        const auto wide = hn::BitCast(shorts, found[half]);
        pairs[half] = hn::Add(pairs[half], wide);
        odd[half] = hn::Add(odd[half], hn::ShiftRight<8>(wide));
      }
    }
  }
  HWY_UNROLL(2)
  for (int half = 0; half < 2; ++half) {
    const auto even = hn::Sub(pairs[half], hn::ShiftLeft<8>(odd[half]));
    hn::StoreU(SumOfBlocks(shorts, even), EightShorts(), totals + 16 * half);
    hn::StoreU(SumOfBlocks(shorts, odd[half]), EightShorts(),
               totals + 16 * half + 8);
  }
}

uint32_t ScanBlock(const BlockScan& scan, const char* block, const char* ahead,
                   float floor, float* estimates) {
  constexpr int kVectors = BlockLayout::kRows / kLanes;
  const BlockLayout layout = scan.layout;
  const int64_t size = layout.code_bytes();
  Vector sums[kVectors];
  HWY_UNROLL(8)
  for (int v = 0; v < kVectors; ++v)
    sums[v] = hn::Set(kFloats, -kTableMiddle * (size / 16));
  for (int64_t first = 0; first < size; first += kSummedBytes) {
    uint16_t totals[BlockLayout::kRows];
    SumEntries(scan.table + first, block + first, ahead + first,
               std::min(kSummedBytes, size - first), totals);
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) {
      const auto narrow =
          hn::LoadU(hn::Rebind<uint16_t, Floats>(), totals + v * kLanes);
      sums[v] = hn::Add(
          sums[v],
          hn::ConvertTo(kFloats,
                        hn::PromoteTo(hn::RebindToSigned<Floats>(), narrow)));
    }
  }
  HWY_UNROLL(8)
  for (int at = 0; at < 512; at += 64) __builtin_prefetch(ahead + size + at);
  uint32_t reached = 0;
  HWY_UNROLL(8)
  for (int v = 0; v < kVectors; ++v) {
    const char* const fields =
        block + layout.At(BlockLayout::kScale, v * kLanes);
    constexpr int kField = 4 * BlockLayout::kRows;
    const Vector estimate = hn::MulAdd(
        LoadAnywhere(kFloats, fields),
        hn::Mul(sums[v], hn::Set(kFloats, scan.step)),
        hn::MulAdd(LoadAnywhere(kFloats, fields + BlockLayout::kAlong * kField),
                   hn::Set(kFloats, scan.along),
                   hn::Set(kFloats, scan.offset)));
    hn::StoreU(estimate, kFloats, estimates + v * kLanes);
    const Vector upper =
        hn::MulAdd(LoadAnywhere(kFloats, fields + BlockLayout::kError * kField),
                   hn::Set(kFloats, scan.slack), estimate);
    uint8_t bits[8];
    hn::StoreMaskBits(kFloats, hn::Gt(upper, hn::Set(kFloats, floor)), bits);
    reached |= uint32_t{bits[0]} << (v * kLanes);
  }
  return reached;
}

constexpr CodeKernels kCodeKernels = {Dot, DotRows, MakeTable, ScanBlock};

}  // namespace
}  // namespace ckpt::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ckpt {

const CodeKernels& CodeKernelsLike(
    [[maybe_unused]] const VectorKernels& kernels) {
#if defined(__x86_64__)
  if (kernels.name == std::string_view("N_AVX3")) return N_AVX3::kCodeKernels;
  if (kernels.name == std::string_view("N_AVX2")) return N_AVX2::kCodeKernels;
#endif
  return HWY_NAMESPACE::kCodeKernels;
}

}  // namespace ckpt
#endif
