#ifndef CC_SEARCH_INDEX_BUILDER_H_
#define CC_SEARCH_INDEX_BUILDER_H_

#include "cc/search/search.h"
#include "cc/table/packed_writer.h"

namespace ckpt {

struct IndexRequest {
  Metric metric;
  uint64_t seed = 0;
  // Queries like those that will come, or null. They outlive the build.
  const RowSource* sample_queries = nullptr;
  // Is told the share that is done, on the thread that packs.
  std::function<void(double)> progress = [](double) {};
};

// For PackOptions. It builds on all threads, in memory that grows only as the
// root of the rows, and the result does not depend on how many threads there
// are.
IndexBuilder SearchIndexBuilder(IndexRequest request);

}  // namespace ckpt

#endif  // CC_SEARCH_INDEX_BUILDER_H_
