#ifndef CC_SEARCH_SEARCH_H_
#define CC_SEARCH_SEARCH_H_

#include <optional>

#include "cc/read/row_source.h"
#include "cc/search/row_subset.h"

namespace ckpt {

// An index stores these numbers.
enum class Metric { kDot, kCosine, kL2 };

// From "dot", "cosine" or "l2".
inline Metric MetricNamed(std::string_view name) {
  return name == "cosine" ? Metric::kCosine
         : name == "l2"   ? Metric::kL2
                          : Metric::kDot;
}

// For the argument of this name.
Status CheckIsVector(const char* name, const Dims& shape);

// What comes before a row's shape in that of queries, which must end in it.
StatusOr<Dims> BatchShape(const RowSource& rows, Dims query_shape);

// What a call of top_k asks for, besides its queries' values.
struct Search {
  // Counts the queries, checks the rest, and returns the shape of the results.
  StatusOr<Dims> Prepare(const RowSource& rows, Dims query_shape);

  int64_t queries;
  int64_t k;
  Metric metric;
  // By default, all rows.
  std::optional<RowSubset> subset;
  // Numbers of the scores' type that are added to them, as OneForEachRow takes
  // them. Without any, the size is -1.
  const void* bias = nullptr;
  int64_t bias_size = -1;
  // The share of the true k that must be found on average.
  float recall = 1;
  // Whether k may be more than there are rows. Under a filter, it always may.
  bool pads = false;
};

}  // namespace ckpt

#endif  // CC_SEARCH_SEARCH_H_
