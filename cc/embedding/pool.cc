#include "cc/embedding/pool.h"

#include <algorithm>
#include <cmath>

#include "absl/algorithm/container.h"
#include "cc/base/cast.h"
#include "cc/base/fields.h"
#include "tsl/platform/denormal.h"

namespace ckpt {
namespace {

// Checks the ids from position `begin` to before `end`.
Status CheckIdsAreRows(const CodedRows& coded, const Bags& bags, size_t begin,
                       size_t end) {
  if (bags.allow_missing) return OkStatus();
  const int64_t rows = coded.bytes().rows();
  // The sign bit of either term shows a bad id, in a loop that vectorizes.
  uint64_t outside = 0;
  for (const uint64_t id : bags.ids.subspan(begin, end - begin))
    outside |= id | (rows - 1 - id);
  for (size_t i = begin; outside >> 63 && i < end; ++i) {
    if (!IsRow(bags.ids[i], rows) &&
        !absl::c_linear_search(bags.skipped, bags.ids[i]))
      return InvalidArgument(coded.name(), ": id ", bags.ids[i],
                             " (at position ", i, ") is outside [0, ", rows,
                             ")");
  }
  return OkStatus();
}

template <typename T>
class Pooler {
 public:
  Pooler(const CodedRows& rows, const Bags& bags, const T* weights, T* out,
         const VectorKernels& kernels)
      : rows_(rows),
        bags_(bags),
        weights_(weights),
        out_(out),
        kernels_(kernels) {}

  // Adds the ids from position `first` on. Their rows are `places` in `map`.
  // The call that has position 0 also clears the sums.
  Status Add(const RowMap& map, absl::Span<const int64_t> places, int64_t first,
             const Workers& workers) const {
    const int64_t last = first + places.size();
    // A task takes whole bags, so the cuts change no result.
    const auto boundary = [&](int64_t at) {
      return at == 0 ? first
                     : std::min(*absl::c_lower_bound(bags_.splits, first + at),
                                last);
    };
    return workers.ForShrinkingRanges(
        places.size(), map.grain(), [&](int64_t begin, int64_t end) {
          if (first == 0)
            std::fill(
                SumsFrom(begin),
                end == last ? out_ + bags_.count() * width_ : SumsFrom(end), 0);
          begin = boundary(begin), end = boundary(end);
          if (begin < end)
            AddInOrder(map, places.subspan(begin - first, end - begin), begin);
          return CheckIdsAreRows(rows_, bags_, begin, end);
        });
  }

 private:
  // Those of the first bag that starts at this position or later.
  T* SumsFrom(int64_t position) const {
    return out_ + (absl::c_lower_bound(bags_.splits, position) -
                   bags_.splits.begin()) *
                      width_;
  }

  void AddInOrder(const RowMap& map, absl::Span<const int64_t> places,
                  int64_t first) const {
    const tsl::port::ScopedDontFlushDenormal keep_subnormals;
    std::vector<int64_t> unskipped;
    if (!bags_.skipped.empty()) {
      unskipped.assign(places.begin(), places.end());
      for (const int64_t skipped : bags_.skipped) {
        for (size_t i = 0; i < places.size(); ++i)
          unskipped[i] = bags_.ids[first + i] == skipped ? -1 : unskipped[i];
      }
      places = unskipped;
    }
    const int64_t* bag_end = absl::c_upper_bound(bags_.splits, first);
    map.VisitRuns(places, [&](int64_t begin, int64_t end, ScatteredRows rows) {
      begin += first, end += first;
      for (int64_t count; begin < end; begin += count, rows.ids += count) {
        while (begin >= *bag_end) ++bag_end;
        count = std::min(end, *bag_end) - begin;
        AddRows(rows, weights_ != nullptr ? weights_ + begin : nullptr, count,
                out_ + (bag_end - bags_.splits.data() - 1) * width_);
      }
    });
  }

  void AddRows(ScatteredRows rows, const T* weights, int64_t count,
               T* sums) const {
    if constexpr (std::is_same_v<T, float>) {
      kernels_.add_rows(
          {rows_.coding(), width_, rows, weights, count, /*prefetches=*/true},
          sums);
    } else {
      for (int64_t i = 0; i < count; ++i) {
        const char* const row = rows[i];
        for (int64_t at = 0; row != nullptr && at < width_; ++at)
          sums[at] += (weights != nullptr ? weights[i] : 1) *
                      Load<T>(row + at * sizeof(T));
      }
    }
  }

  const CodedRows& rows_;
  const Bags& bags_;
  const T* const weights_;
  T* const out_;
  const VectorKernels& kernels_;
  const int64_t width_ = rows_.width();
};

template <typename T>
Status AddBags(const CodedRows& rows, const Bags& bags, const T* weights,
               T* out, const Workers& workers, const VectorKernels& kernels) {
  const RowSource& source = rows.bytes();
  const Pooler<T> pooler(rows, bags, weights, out, kernels);
  if (bags.ids.empty() || source.rows() == 0 || source.row_bytes() == 0) {
    std::fill_n(out, bags.count() * rows.width(), 0);
    return CheckIdsAreRows(rows, bags, 0, bags.ids.size());
  }
  if (const std::optional<RowMap> map = source.Map(bags.ids.size())) {
    TF_RETURN_IF_ERROR(pooler.Add(*map, bags.ids, 0, workers));
    if (map->Unchanged()) return OkStatus();
  }
  const size_t step =
      std::clamp<size_t>((16 << 20) / source.row_bytes(), 1, bags.ids.size());
  const std::unique_ptr<char[]> copies(new char[step * source.row_bytes()]);
  RowMap map(step, source.row_bytes());
  map.Add(0, copies.get());
  for (size_t first = 0; first < bags.ids.size(); first += step) {
    const auto ids = bags.ids.subspan(first, step);
    TF_RETURN_IF_ERROR(source.Gather(ids, copies.get(), workers));
    std::vector<int64_t> places(ids.size());
    for (size_t i = 0; i < ids.size(); ++i)
      places[i] = IsRow(ids[i], source.rows()) ? i : -1;
    TF_RETURN_IF_ERROR(pooler.Add(map, places, first, workers));
  }
  return OkStatus();
}

template <typename T>
T DivisorOf(const Bags& bags, const T* weights, int64_t bag) {
  const bool mean = bags.combiner == Combiner::kMean,
             plain = weights == nullptr && bags.skipped.empty();
  double sum = plain ? bags.splits[bag + 1] - bags.splits[bag] : 0;
  for (int64_t i = bags.splits[bag]; !plain && i < bags.splits[bag + 1]; ++i) {
    const double weight = weights != nullptr ? weights[i] : 1;
    if (!absl::c_linear_search(bags.skipped, bags.ids[i]))
      sum += mean ? weight : weight * weight;
  }
  return mean ? sum : std::sqrt(sum);
}

template <typename T>
Status PoolThrough(DataType dtype, const RowSource& rows, const Bags& bags,
                   DataType weight_dtype, const void* weights, void* out,
                   void* divisors, const Workers& workers) {
  using namespace tensorflow;
  const DataType own = std::is_same_v<T, float> ? DT_FLOAT : DT_DOUBLE,
                 summed = DataTypeIsComplex(rows.dtype()) ? DT_COMPLEX128 : own;
  if (dtype == summed && weight_dtype == own)
    return Pool(rows, bags, static_cast<const T*>(weights),
                static_cast<T*>(out), static_cast<T*>(divisors), workers);
  const int64_t count = bags.count() * rows.width();
  std::vector<T> cast_weights(weights != nullptr ? bags.ids.size() : 0),
      sums(count * (1 + (summed != own))), found(bags.count());
  TF_RETURN_IF_ERROR(Cast(weight_dtype, weights, own, cast_weights.data(),
                          cast_weights.size(), workers));
  TF_RETURN_IF_ERROR(Pool(rows, bags,
                          weights != nullptr ? cast_weights.data() : nullptr,
                          sums.data(), found.data(), workers));
  if (divisors != nullptr)
    TF_RETURN_IF_ERROR(
        Cast(own, found.data(), weight_dtype, divisors, found.size(), workers));
  return Cast(summed, sums.data(), dtype, out, count, workers);
}

}  // namespace

Status CheckSplits(absl::Span<const int64_t> splits, int64_t ids) {
  if (!splits.empty() && splits[0] == 0 && splits.back() == ids &&
      absl::c_is_sorted(splits))
    return OkStatus();
  return InvalidArgument(
      "the row splits must ascend from 0 to the number of ids, ", ids);
}

std::vector<int64_t> EvenSplits(int64_t bags, int64_t size) {
  std::vector<int64_t> splits(bags + 1);
  for (int64_t bag = 0; bag <= bags; ++bag) splits[bag] = bag * size;
  return splits;
}

template <typename T>
Status Pool(const RowSource& rows, const Bags& bags, const T* weights, T* out,
            T* divisors, const Workers& workers, const VectorKernels& kernels) {
  const CodedRows coded(rows, std::is_same_v<T, double>);
  TF_RETURN_IF_ERROR(workers.CheckingAtEnd([&](const Workers& workers) {
    return AddBags(coded, bags, weights, out, workers, kernels);
  }));
  if (bags.combiner == Combiner::kSum) {
    if (divisors != nullptr) std::fill_n(divisors, bags.count(), 1);
    return OkStatus();
  }
  const int64_t width = coded.width();
  return workers.ForRanges(
      bags.count(), (128 << 10) / (width + 1), [&](int64_t begin, int64_t end) {
        const tsl::port::ScopedDontFlushDenormal keep_subnormals;
        for (int64_t bag = begin; bag < end; ++bag) {
          const T divisor = DivisorOf(bags, weights, bag);
          if (divisors != nullptr) divisors[bag] = divisor;
          T* sums = out + bag * width;
          if (divisor == 0) std::fill_n(sums, width, 0);
          for (int64_t at = 0; divisor != 0 && at < width; ++at)
            sums[at] /= divisor;
        }
        return OkStatus();
      });
}

template Status Pool(const RowSource&, const Bags&, const float*, float*,
                     float*, const Workers&, const VectorKernels&);
template Status Pool(const RowSource&, const Bags&, const double*, double*,
                     double*, const Workers&, const VectorKernels&);

Status PoolAs(DataType dtype, const RowSource& rows, const Bags& bags,
              DataType weight_dtype, const void* weights, void* out,
              void* divisors, const Workers& workers) {
  if (!IsNumber(rows.dtype()) || !IsNumber(dtype))
    return InvalidArgument(NameOf(rows), " holds ", DtypeName(rows.dtype()),
                           ", which cannot be pooled into ", DtypeName(dtype));
  const auto pool = HasVectorKernels(rows.dtype()) && HasVectorKernels(dtype)
                        ? PoolThrough<float>
                        : PoolThrough<double>;
  return pool(dtype, rows, bags, weight_dtype, weights, out, divisors, workers);
}

}  // namespace ckpt
