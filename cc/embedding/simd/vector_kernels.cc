// Highway compiles this file once for each instruction set.

#include "cc/embedding/simd/vector_kernels.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "cc/embedding/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/embedding/simd/vector_kernels.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace ckpt::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, 16>;
using Vector = hn::Vec<Floats>;
constexpr Floats kFloats;
constexpr int kLanes = hn::MaxLanes(kFloats);

// Both parts of a tile of scores fill the registers.
constexpr int kTileRows = 6, kTileVectors = kLanes == 16 ? 4 : 2;

HWY_INLINE float FloatAt(const char* bytes) {
  float value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

// Gives a row's values, a vector at a time.
template <RowCoding kCoding>
class Row {
 public:
  HWY_INLINE Row(const char* bytes, int64_t width)
      : bytes_(reinterpret_cast<const uint8_t*>(bytes)) {
    const char* numbers = bytes + (width * kBits + 7) / 8;
    scale_ = hn::Set(kFloats, kBits <= 8 ? FloatAt(numbers) : 1);
    offset_ = hn::Set(kFloats, kBits <= 8 ? FloatAt(numbers + 4) : 0);
  }

  static int64_t Size(int64_t width) {
    return (width * kBits + 7) / 8 + (kBits <= 8 ? 8 : 0);
  }

  // With `skip`, so many vectors later. A constant one needs no register.
  HWY_INLINE Vector At(int64_t column, int skip = 0) const {
    return Decode(hn::LoadU(Bytes(), bytes_ + uint64_t(column) * kBits / 8 +
                                         skip * hn::MaxLanes(Bytes())));
  }
  // Reads no byte past the last of `count` values.
  HWY_INLINE Vector Part(int64_t column, int64_t count) const {
    return Decode(hn::LoadN(Bytes(), bytes_ + uint64_t(column) * kBits / 8,
                            (count * kBits + 7) / 8));
  }

 private:
  static constexpr int kBits = kCoding == RowCoding::kFloat32 ? 32
                               : kCoding == RowCoding::kInt8  ? 8
                               : kCoding == RowCoding::kInt4  ? 4
                                                              : 16;
  using Bytes = hn::FixedTag<uint8_t, kLanes * kBits / 8>;

  HWY_INLINE Vector Decode(hn::Vec<Bytes> bytes) const {
    if constexpr (kCoding == RowCoding::kFloat32) {
      return hn::BitCast(kFloats, bytes);
    } else if constexpr (kCoding == RowCoding::kBfloat16) {
      return hn::PromoteTo(
          kFloats, hn::BitCast(hn::Rebind<hwy::bfloat16_t, Floats>(), bytes));
    } else if constexpr (kCoding == RowCoding::kFloat16) {
      const Vector values = hn::PromoteTo(
          kFloats, hn::BitCast(hn::Rebind<hwy::float16_t, Floats>(), bytes));
      if (HWY_TARGET != HWY_SSE2) return values;
      // Highway's emulation takes Inf and NaN for large numbers.
      return hn::IfThenElse(hn::Ge(hn::Abs(values), hn::Set(kFloats, 65536)),
                            hn::Or(values, hn::Inf(kFloats)), values);
    } else {
      const hn::Rebind<uint8_t, Floats> small;
      auto codes = hn::ResizeBitCast(small, bytes);
      if constexpr (kCoding == RowCoding::kInt4)
        codes = hn::InterleaveLower(small, hn::And(codes, hn::Set(small, 15)),
                                    hn::ShiftRight<4>(codes));
      return hn::MulAdd(
          hn::ConvertTo(kFloats,
                        hn::PromoteTo(hn::Rebind<int32_t, Floats>(), codes)),
          scale_, offset_);
    }
  }

  const uint8_t* bytes_;
  Vector scale_, offset_;
};

constexpr int kNoPrefetch = -1;

// With no whole vector, it adds the columns that are left. kLines is that of
// ScatteredRows::PrefetchAhead, or kNoPrefetch.
template <RowCoding kCoding, int kVectors, int kLines>
HWY_INLINE void AddEachRow(const Addends& job, int64_t column, float* sums) {
  static constexpr float kOne = 1;
  const auto [coding, width, rows, weights, count, prefetches] = job;
  const int64_t rest = width - column, bytes = Row<kCoding>::Size(width);
  Vector held[std::max(kVectors, 1)];
  if (kVectors == 0) held[0] = hn::LoadN(kFloats, sums + column, rest);
  HWY_UNROLL(8)
  for (int v = 0; v < kVectors; ++v)
    held[v] = hn::LoadU(kFloats, sums + column + v * kLanes);
  const float* factor = weights != nullptr ? weights : &kOne;
  for (int64_t i = 0; i < count; ++i, factor += weights != nullptr) {
    if constexpr (kLines != kNoPrefetch) rows.PrefetchAhead<kLines>(i, bytes);
    const char* const address = rows[i];
    if (address == nullptr) continue;
    const Row<kCoding> row(address, width);
    const Vector weight = hn::Set(kFloats, *factor);
    if (kVectors == 0)
      held[0] = hn::MulAdd(row.Part(column, rest), weight, held[0]);
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v)
      held[v] = hn::MulAdd(row.At(column, v), weight, held[v]);
  }
  if (kVectors == 0) hn::StoreN(held[0], kFloats, sums + column, rest);
  HWY_UNROLL(8)
  for (int v = 0; v < kVectors; ++v)
    hn::StoreU(held[v], kFloats, sums + column + v * kLanes);
}

// The pass over the first columns fetches the rows for all the others.
template <RowCoding kCoding, int kVectors>
HWY_INLINE void AddColumns(const Addends& job, int64_t column, float* sums) {
  if (column > 0 || !job.prefetches)
    return AddEachRow<kCoding, kVectors, kNoPrefetch>(job, column, sums);
  switch (job.rows.Lines(Row<kCoding>::Size(job.width))) {
    case 2:
      return AddEachRow<kCoding, kVectors, 2>(job, 0, sums);
    case 3:
      return AddEachRow<kCoding, kVectors, 3>(job, 0, sums);
    case 4:
      return AddEachRow<kCoding, kVectors, 4>(job, 0, sums);
    case 5:
      return AddEachRow<kCoding, kVectors, 5>(job, 0, sums);
    default:
      return AddEachRow<kCoding, kVectors, 0>(job, 0, sums);
  }
}

template <RowCoding kCoding>
void AddCodedRows(const Addends& job, float* sums) {
  constexpr int kMost = kLanes == 16 ? 4 : 8;
  int64_t column = 0;
  for (; column + kMost * kLanes <= job.width; column += kMost * kLanes)
    AddColumns<kCoding, kMost>(job, column, sums);
  for (; column + 2 * kLanes <= job.width; column += 2 * kLanes)
    AddColumns<kCoding, 2>(job, column, sums);
  for (; column + kLanes <= job.width; column += kLanes)
    AddColumns<kCoding, 1>(job, column, sums);
  if (column < job.width) AddColumns<kCoding, 0>(job, column, sums);
}

template <RowCoding kCoding>
void DecodeCodedRows(int64_t width, const char* rows, int64_t stride, int count,
                     bool normalize, float* out) {
  const int64_t rest = width % kLanes, whole = width - rest;
  for (int i = 0; i < count; ++i, rows += stride, out += width) {
    for (int64_t at = 0; at < stride; at += 64)
      __builtin_prefetch(rows + at + 2048);
    const Row<kCoding> row(rows, width);
    const Vector last = rest > 0 ? hn::IfThenElseZero(hn::FirstN(kFloats, rest),
                                                      row.Part(whole, rest))
                                 : hn::Zero(kFloats);
    Vector factor = hn::Set(kFloats, 1);
    bool extreme = false;
    if (normalize) {
      Vector squares = hn::Mul(last, last);
      for (int64_t at = 0; at < whole; at += kLanes)
        squares = hn::MulAdd(row.At(at), row.At(at), squares);
      const float sum = hn::ReduceSum(kFloats, squares);
      extreme = !(sum > 1e-30f && sum < 1e30f);
      if (!extreme) factor = hn::Set(kFloats, 1 / std::sqrt(sum));
    }
    for (int64_t at = 0; at < whole; at += kLanes)
      hn::StoreU(hn::Mul(row.At(at), factor), kFloats, out + at);
    if (rest > 0) hn::StoreN(hn::Mul(last, factor), kFloats, out + whole, rest);
    if (extreme) NormalizeCarefully(out, width);
  }
}

#define CKPT_FOR_EACH_CODING(function)                           \
  {function<RowCoding::kFloat32>, function<RowCoding::kFloat16>, \
   function<RowCoding::kBfloat16>, function<RowCoding::kInt8>,   \
   function<RowCoding::kInt4>}

void AddRows(const Addends& job, float* sums) {
  static constexpr decltype(&AddCodedRows<RowCoding::kInt8>) kAdd[] =
      CKPT_FOR_EACH_CODING(AddCodedRows);
  kAdd[static_cast<int>(job.coding)](job, sums);
}

void DecodeRows(RowCoding coding, int64_t width, const char* rows,
                int64_t stride, int count, bool normalize, float* out) {
  static constexpr decltype(&DecodeCodedRows<RowCoding::kInt8>) kDecode[] =
      CKPT_FOR_EACH_CODING(DecodeCodedRows);
  kDecode[static_cast<int>(coding)](width, rows, stride, count, normalize, out);
}

template <bool kDistance>
HWY_INLINE Vector AddTerm(Vector row, Vector query, Vector score) {
  if (!kDistance) return hn::MulAdd(row, query, score);
  const Vector difference = hn::Sub(row, query);
  return hn::NegMulAdd(difference, difference, score);
}

using Four = hn::FixedTag<float, 4>;

template <typename Tag>
HWY_INLINE hn::Vec<Four> SumOfBlocks(Tag, hn::Vec<Tag> values) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    return values;
  } else {
    const hn::Half<Tag> half;
    return SumOfBlocks(half, hn::Add(hn::LowerHalf(half, values),
                                     hn::UpperHalf(half, values)));
  }
}

// Lane i is the sum of the lanes of terms[i]. All four are added in one order.
HWY_INLINE hn::Vec<Four> SumsOf(const Vector* terms) {
  const Vector even = hn::Add(hn::InterleaveLower(kFloats, terms[0], terms[2]),
                              hn::InterleaveUpper(kFloats, terms[0], terms[2])),
               odd = hn::Add(hn::InterleaveLower(kFloats, terms[1], terms[3]),
                             hn::InterleaveUpper(kFloats, terms[1], terms[3]));
  return SumOfBlocks(kFloats, hn::Add(hn::InterleaveLower(kFloats, even, odd),
                                      hn::InterleaveUpper(kFloats, even, odd)));
}

// The CPU fetches ahead only a little in each page. So the rows are cut into
// stretches that advance together, which takes a third less time than one pass.
template <bool kDistance>
int ScoreEachPair(const Scoring<float>& job, Hit* hits) {
  constexpr int kStretches = 12, kBytesAhead = 512;
  using FloatRow = Row<RowCoding::kFloat32>;
  const int64_t width = job.width, rest = width % kLanes, whole = width - rest;
  const int32_t length = (job.row_count + kStretches - 1) / kStretches;
  int found = 0;
  for (int32_t first = 0; first < length; ++first) {
    const char* rows[kStretches];
    HWY_UNROLL(12)
    for (int s = 0; s < kStretches; ++s)
      rows[s] = job.rows +
                std::min(first + s * length, job.row_count - 1) * width * 4;
    for (int32_t q = 0; q < job.query_count; ++q) {
      const float* query = job.queries + q * width;
      Vector terms[kStretches];
      HWY_UNROLL(12)
      for (int s = 0; s < kStretches; ++s) terms[s] = hn::Zero(kFloats);
      for (int64_t at = 0; at < whole; at += kLanes) {
        const Vector part = hn::LoadU(kFloats, query + at);
        HWY_UNROLL(12)
        for (int s = 0; s < kStretches; ++s) {
          __builtin_prefetch(rows[s] + at * 4 + kBytesAhead);
          terms[s] = AddTerm<kDistance>(FloatRow(rows[s], width).At(at), part,
                                        terms[s]);
        }
      }
      if (rest > 0) {
        const Vector part = hn::LoadN(kFloats, query + whole, rest);
        HWY_UNROLL(12)
        for (int s = 0; s < kStretches; ++s)
          terms[s] = AddTerm<kDistance>(
              FloatRow(rows[s], width).Part(whole, rest), part, terms[s]);
      }
      float scores[kStretches];
      for (int s = 0; job.bias != nullptr && s < kStretches; ++s)
        scores[s] = job.bias[std::min(first + s * length, job.row_count - 1)];
      auto reached = hn::MaskFalse(Four());
      HWY_UNROLL(3)
      for (int s = 0; s < kStretches; s += 4) {
        auto sums = SumsOf(terms + s);
        if (job.bias != nullptr)
          sums = hn::Add(sums, hn::LoadU(Four(), scores + s));
        hn::StoreU(sums, Four(), scores + s);
        reached = hn::Or(reached, hn::Ge(sums, hn::Set(Four(), job.floors[q])));
      }
      if (hn::AllFalse(Four(), reached)) continue;
      for (int32_t s = 0, row = first; row < job.row_count;
           ++s, row += length) {
        if (scores[s] >= job.floors[q]) hits[found++] = {row, q, scores[s]};
      }
    }
  }
  return found;
}

int ScoreFew(const Scoring<float>& job, Hit* hits) {
  return job.distance ? ScoreEachPair<true>(job, hits)
                      : ScoreEachPair<false>(job, hits);
}

// A matrix product whose result stays in registers, unless it has a hit.
template <bool kDistance, int kVectors>
int ScoreTiles(const Scoring<float>& job, Hit* hits) {
  const int64_t width = job.width;
  int found = 0;
  for (int32_t first = 0; first < job.row_count; first += kTileRows) {
    const char* rows[kTileRows];
    Vector scores[kTileRows][kVectors];
    HWY_UNROLL(8)
    for (int r = 0; r < kTileRows; ++r) {
      rows[r] = job.rows + std::min(first + r, job.row_count - 1) * width * 4;
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v) scores[r][v] = hn::Zero(kFloats);
    }
    const char* const upcoming = rows[0] + 2 * kTileRows * width * 4;
    for (int64_t at = 0; at < width; ++at) {
      __builtin_prefetch(upcoming + at * kTileRows * 4);
      Vector queries[kVectors];
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v)
        queries[v] =
            hn::LoadU(kFloats, job.queries + (at * kTileVectors + v) * kLanes);
      HWY_UNROLL(8)
      for (int r = 0; r < kTileRows; ++r) {
        const Vector value = hn::Set(kFloats, FloatAt(rows[r] + at * 4));
        HWY_UNROLL(8)
        for (int v = 0; v < kVectors; ++v)
          scores[r][v] = AddTerm<kDistance>(value, queries[v], scores[r][v]);
      }
    }
    if (job.bias != nullptr) {
      HWY_UNROLL(8)
      for (int r = 0; r < kTileRows; ++r) {
        const Vector bias =
            hn::Set(kFloats, job.bias[std::min(first + r, job.row_count - 1)]);
        HWY_UNROLL(8)
        for (int v = 0; v < kVectors; ++v)
          scores[r][v] = hn::Add(scores[r][v], bias);
      }
    }
    auto reached = hn::MaskFalse(kFloats);
    HWY_UNROLL(8)
    for (int r = 0; r < kTileRows; ++r) {
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v)
        reached = hn::Or(
            reached,
            hn::Ge(scores[r][v], hn::LoadU(kFloats, job.floors + v * kLanes)));
    }
    if (hn::AllFalse(kFloats, reached)) continue;
    float tile[kTileRows][kVectors * kLanes];
    HWY_UNROLL(8)
    for (int r = 0; r < kTileRows; ++r) {
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v)
        hn::StoreU(scores[r][v], kFloats, tile[r] + v * kLanes);
    }
    for (int r = 0; r < std::min(kTileRows, job.row_count - first); ++r) {
      for (int32_t q = 0; q < job.query_count; ++q) {
        if (tile[r][q] >= job.floors[q])
          hits[found++] = {first + r, q, tile[r][q]};
      }
    }
  }
  return found;
}

template <int kVectors = kTileVectors>
int ScorePanel(const Scoring<float>& job, Hit* hits) {
  if constexpr (kVectors > 1) {
    if (job.query_count <= (kVectors - 1) * kLanes)
      return ScorePanel<kVectors - 1>(job, hits);
  }
  return job.distance ? ScoreTiles<true, kVectors>(job, hits)
                      : ScoreTiles<false, kVectors>(job, hits);
}

// `access` loads or stores a vector at an address, or the part of one that is
// left.
template <typename Access>
HWY_INLINE void UpdateLanes(const UpdateStep& step, const float* gradients,
                            const RowVectors& row, int64_t at, Access access) {
  const auto load = [&](int state) { return access(row.state[state] + at); };
  const auto store = [&](int state, Vector values) {
    access(values, row.state[state] + at);
    return values;
  };
  // Moves a mean towards `target`.
  const auto follow = [&](int state, Vector target, float share) {
    const Vector mean = load(state);
    return store(state, hn::MulAdd(hn::Sub(target, mean),
                                   hn::Set(kFloats, share), mean));
  };
  const Vector gradient = access(gradients + at),
               rate = hn::Set(kFloats, step.learning_rate),
               momentum = hn::Set(kFloats, step.momentum),
               epsilon = hn::Set(kFloats, step.epsilon);
  Vector change = hn::Mul(gradient, rate);
  if (step.rule == UpdateRule::kMomentum ||
      step.rule == UpdateRule::kNesterov) {
    const Vector velocity = store(0, hn::MulSub(load(0), momentum, change));
    change = step.rule == UpdateRule::kMomentum
                 ? hn::Neg(velocity)
                 : hn::NegMulAdd(velocity, momentum, change);
  } else if (step.rule == UpdateRule::kAdagrad) {
    const Vector squares = store(0, hn::MulAdd(gradient, gradient, load(0)));
    change = hn::Div(change, hn::Sqrt(hn::Add(squares, epsilon)));
  } else if (step.rule == UpdateRule::kRmsprop) {
    Vector square = follow(0, hn::Mul(gradient, gradient), step.second_decay);
    if (row.state[2] != nullptr) {
      const Vector mean = follow(2, gradient, step.second_decay);
      square = hn::NegMulAdd(mean, mean, square);
    }
    change = hn::Div(change, hn::Sqrt(hn::Add(square, epsilon)));
    if (row.state[1] != nullptr)
      change = store(1, hn::MulAdd(load(1), momentum, change));
  } else if (step.rule != UpdateRule::kSgd) {
    const Vector mean = follow(0, gradient, step.first_decay);
    Vector square = follow(1, hn::Mul(gradient, gradient), step.second_decay);
    if (step.rule == UpdateRule::kAmsgrad)
      square = store(2, hn::Max(load(2), square));
    change = hn::Div(hn::Mul(mean, rate), hn::Add(hn::Sqrt(square), epsilon));
  }
  Vector values = access(row.values + at);
  if (step.loss != 0)
    values = hn::NegMulAdd(values, hn::Set(kFloats, step.loss), values);
  access(hn::Sub(values, change), row.values + at);
}

template <typename Access>
HWY_INLINE void MoveLanes(const IdleMove& move, const float* drive,
                          const float* squares, float* values, int64_t at,
                          Access access) {
  Vector moved = hn::Mul(access(values + at), hn::Set(kFloats, move.shrink));
  if (drive != nullptr) {
    Vector change = hn::Mul(access(drive + at), hn::Set(kFloats, move.total));
    if (squares != nullptr)
      change = hn::Div(change, hn::MulAdd(hn::Sqrt(access(squares + at)),
                                          hn::Set(kFloats, move.root),
                                          hn::Set(kFloats, move.epsilon)));
    moved = hn::Sub(moved, change);
  }
  access(moved, values + at);
}

struct WholeVector {
  HWY_INLINE Vector operator()(const float* at) const {
    return hn::LoadU(kFloats, at);
  }
  HWY_INLINE void operator()(Vector values, float* at) const {
    hn::StoreU(values, kFloats, at);
  }
};

struct PartOfVector {
  HWY_INLINE Vector operator()(const float* at) const {
    return hn::LoadN(kFloats, at, count);
  }
  HWY_INLINE void operator()(Vector values, float* at) const {
    hn::StoreN(values, kFloats, at, count);
  }
  int64_t count;
};

void UpdateRow(const UpdateStep& given, int64_t width, const float* gradient,
               const RowVectors& vectors) {
  UpdateStep step = given;
  const RowVectors row = vectors;
  if (step.rule == UpdateRule::kRowwiseAdagrad) {
    // Separate sums let the compiler use vectors.
    float squares[8] = {};
    int64_t done = 0;
    for (; done + 8 <= width; done += 8) {
      for (int i = 0; i < 8; ++i)
        squares[i] += gradient[done + i] * gradient[done + i];
    }
    for (; done < width; ++done) squares[0] += gradient[done] * gradient[done];
    *row.state[0] += std::accumulate(squares, squares + 8, 0.f) / width;
    step.learning_rate /= std::sqrt(*row.state[0]) + step.epsilon;
    step.rule = UpdateRule::kSgd;
  }
  int64_t at = 0;
  for (; at + kLanes <= width; at += kLanes)
    UpdateLanes(step, gradient, row, at, WholeVector());
  if (at < width)
    UpdateLanes(step, gradient, row, at, PartOfVector{width - at});
}

void MoveRow(const IdleMove& given, int64_t width, const float* drive,
             const float* squares, float* values) {
  const IdleMove move = given;
  int64_t at = 0;
  for (; at + kLanes <= width; at += kLanes)
    MoveLanes(move, drive, squares, values, at, WholeVector());
  if (at < width)
    MoveLanes(move, drive, squares, values, at, PartOfVector{width - at});
}

constexpr VectorKernels kKernels = {
    HWY_STR(HWY_NAMESPACE), AddRows,   DecodeRows, ScoreFew, ScorePanel<>,
    kTileVectors * kLanes,  UpdateRow, MoveRow};

}  // namespace ckpt::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ckpt {
namespace {

template <typename T>
void Normalize(T* values, int64_t width) {
  double largest = 0, squares = 0;
  for (int64_t i = 0; i < width; ++i)
    largest = std::max<double>(largest, std::abs(values[i]));
  if (largest == 0) return;
  for (int64_t i = 0; i < width; ++i)
    squares += values[i] / largest * (values[i] / largest);
  for (int64_t i = 0; i < width; ++i)
    values[i] = values[i] / largest / std::sqrt(squares);
}

std::vector<VectorKernels> FindKernels() {
  std::vector<VectorKernels> found;
#if defined(__x86_64__)
  if (SupportedTargets() & HWY_AVX3) found.push_back(N_AVX3::kKernels);
  if (SupportedTargets() & HWY_AVX2) found.push_back(N_AVX2::kKernels);
#endif
  found.push_back(HWY_NAMESPACE::kKernels);
  return found;
}

}  // namespace

const std::vector<VectorKernels>& SupportedKernels() {
  static const auto& kernels = *new std::vector(FindKernels());
  return kernels;
}

void NormalizeCarefully(float* values, int64_t width) {
  Normalize(values, width);
}
void NormalizeCarefully(double* values, int64_t width) {
  Normalize(values, width);
}

}  // namespace ckpt
#endif
