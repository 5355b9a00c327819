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

// Fails unless they are vectors of real numbers. `purpose` starts the message.
Status CheckSearchable(const RowSource& rows, const char* purpose);

// For the argument of this name.
Status CheckIsVector(const char* name, const Dims& shape);

// What a call of top_k asks for, besides its queries' values.
struct Search {
  // Counts the queries, whose shape must end in a row's, checks the rest, and
  // returns the shape of the results.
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
  // Whether k may be more than there are rows. Under a filter, it always may.
  bool pads = false;
};

}  // namespace ckpt

#endif  // CC_SEARCH_SEARCH_H_
