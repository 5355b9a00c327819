#ifndef CC_SEARCH_PROBE_H_
#define CC_SEARCH_PROBE_H_

#include "absl/container/flat_hash_set.h"
#include "cc/search/leaders.h"
#include "cc/search/search_index.h"
#include "cc/search/tournament.h"

namespace ckpt {

// Takes one query at a time through an index, inside its Read. It scans
// partitions, the most promising first, and keeps a window of the best
// estimates. It stops when it has scanned `effort` times as much as it took, on
// average, to meet the window's rows. So a hard query, a large k or a narrow
// filter scans more by itself. Not thread-safe.
class Probe {
 public:
  Probe(const SearchIndex& index, const CodeKernels& kernels);

  // For rows that are `scale` times the indexed ones. The query over that scale
  // is regular.
  void Start(const float* query, int64_t k, float scale = 1);

  // Scans on. `row_at` gives -1 for an indexed row that the query may not have.
  Status Advance(float effort, RowAt row_at);
  int64_t codes_scanned() const { return scanned_; }

  // Where barred rows are the query's nearest, as those that a user has seen
  // are, the wanted rows lie deep, and the window ends too close behind them.
  // Then this starts again with a larger one, and returns true.
  bool Widen();

  // Gives `score` the best estimates' rows, and then all others that might
  // still win. It returns the k-th best exact score so far.
  Status Rescore(
      float effort,
      absl::FunctionRef<StatusOr<double>(absl::Span<const int64_t>)> score);

 private:
  struct Candidate {
    float estimate, error;
    int64_t row;
  };
  struct Partition {
    int32_t number;
    std::string_view blocks;
  };

  void Rewind(size_t window_size);
  // Deep rows are scattered more widely than the first ones, on which the
  // effort was calibrated.
  float Raised(float effort) const;
  // Makes `order_` so long, if there are that many partitions.
  Status RankUpTo(size_t count);
  Status LoadAheadIfCold();
  Status Scan(const Partition& partition, std::string_view next, float errors,
              RowAt row_at);
  void Admit(const Candidate& candidate, int64_t position);

  const SearchIndex& index_;
  const CodeKernels& kernels_;
  const BlockLayout layout_;
  const bool is_distance_;

  // The query in the index's space, and what turns estimates into scores.
  std::vector<float> query_;
  float query_square_;
  double unit_;
  std::vector<uint8_t> table_;
  float step_;
  // With each centre.
  std::vector<float> products_;

  // The promise of each partition that is not in `order_`.
  Tournament unranked_;
  std::vector<Partition> order_;
  size_t next_, requested_;
  std::optional<ColdCacheDetector> detector_;
  int64_t scanned_;

  int64_t k_;
  // Estimates, with how far the scan was at each. Once it is full, `weakest_`
  // has them negated.
  std::vector<std::pair<float, int64_t>> window_;
  Tournament weakest_;
  size_t window_size_;
  int64_t position_sum_;
  float floor_;
  std::vector<Candidate> candidates_;
  // The estimates of rows that passed the floor, but that it may not have.
  std::vector<float> barred_;
  // A row may lie in two partitions.
  absl::flat_hash_set<uint32_t> seen_;
  std::vector<int64_t> listed_;
};

}  // namespace ckpt

#endif  // CC_SEARCH_PROBE_H_
