#ifndef CC_SEARCH_TOP_K_H_
#define CC_SEARCH_TOP_K_H_

#include "cc/embedding/coded_rows.h"
#include "cc/table/key_index.h"

namespace ckpt {

enum class Metric { kDot, kCosine, kL2 };

// From "dot", "cosine" or "l2".
inline Metric MetricNamed(std::string_view name) {
  return name == "cosine" ? Metric::kCosine
         : name == "l2"   ? Metric::kL2
                          : Metric::kDot;
}

struct Search {
  // Counts the queries, whose shape must end in a row's, and returns that of
  // the results. Fails unless the rows are real numbers, and there are at least
  // k.
  StatusOr<Dims> Prepare(const RowSource& rows, Dims query_shape);

  int64_t queries;
  int64_t k;
  Metric metric;
  // If set, only the rows that it holds take part.
  const KeyIndex* index = nullptr;
};

// Finds the k best rows for each query in one pass, in memory that does not
// grow with the rows. Ties go to the lower row, and rows whose score is NaN
// come after all others, so the result is the same with any number of threads.
// A cosine with a zero vector is 0, and kL2 gives squared distances, the least
// first. T is float or double.
template <typename T>
Status TopK(const RowSource& rows, const Search& search, const T* queries,
            T* scores, int64_t* best, const Workers& workers,
            const VectorKernels& kernels = SupportedKernels()[0]);

}  // namespace ckpt

#endif  // CC_SEARCH_TOP_K_H_
