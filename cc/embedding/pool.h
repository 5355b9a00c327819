#ifndef CC_EMBEDDING_POOL_H_
#define CC_EMBEDDING_POOL_H_

#include "cc/embedding/coded_rows.h"

namespace ckpt {

enum class Combiner { kSum, kMean, kSqrtn };

// From "sum", "mean" or "sqrtn".
inline Combiner CombinerNamed(std::string_view name) {
  return name == "mean"    ? Combiner::kMean
         : name == "sqrtn" ? Combiner::kSqrtn
                           : Combiner::kSum;
}

// Groups of ids, each of which is pooled into one vector.
struct Bags {
  int64_t count() const { return splits.size() - 1; }

  absl::Span<const int64_t> ids;
  // Bag b has the ids from splits[b] to before splits[b + 1].
  absl::Span<const int64_t> splits;
  Combiner combiner = Combiner::kSum;
  // Ids that are left out, and do not count in a mean.
  absl::Span<const int64_t> skipped;
  // Whether an id that is not a row gives zeros, and not an error.
  bool allow_missing = false;
};

// Fails unless they ascend from 0 to the number of ids.
Status CheckSplits(absl::Span<const int64_t> splits, int64_t ids);

// Those of so many bags of one size.
std::vector<int64_t> EvenSplits(int64_t bags, int64_t size);

// Writes each bag's weighted sum to `out`, divided by the sum of its weights
// for a mean, or by the root of the sum of their squares. Where that divisor is
// 0, it writes zeros. `weights` may be null for ones, and `divisors` if not
// wanted. A bag is summed in order by one thread, so the result is the same
// with any number of them. T is float or double.
template <typename T>
Status Pool(const RowSource& rows, const Bags& bags, const T* weights, T* out,
            T* divisors, const Workers& workers,
            const VectorKernels& kernels = SupportedKernels()[0]);

// The same into an array of `dtype`. It computes in float where that loses
// nothing, and otherwise in double. Weights and divisors are of `weight_dtype`,
// float or double.
Status PoolAs(DataType dtype, const RowSource& rows, const Bags& bags,
              DataType weight_dtype, const void* weights, void* out,
              void* divisors, const Workers& workers);

}  // namespace ckpt

#endif  // CC_EMBEDDING_POOL_H_
