#ifndef CC_SEARCH_PARTITIONS_H_
#define CC_SEARCH_PARTITIONS_H_

#include <functional>
#include <vector>

#include "cc/search/search.h"

namespace ckpt {

// Centres for vectors, found by k-means. Past a few thousand, they lie in
// groups that have centres of their own, and a vector meets only those of its
// nearest groups. The result does not depend on the number of threads.
// Thread-safe.
class Partitions {
 public:
  struct Training {
    // About how many centres.
    int64_t count;
    // Whether all vectors and centres have length 1.
    bool spherical;
    uint64_t seed;
    // Is told the share that is done.
    std::function<void(double)> progress;
  };
  // `sample` holds float32 vectors in random order. There is always a centre.
  static StatusOr<Partitions> Train(const RowSource& sample,
                                    const Training& training,
                                    const Workers& workers);

  int64_t size() const { return centres_.size() / width_; }
  const std::vector<float>& centres() const { return centres_; }

  // Writes the `n` nearest centres of each vector, the nearest first, and -1
  // where there are too few.
  Status Nearest(const float* vectors, int64_t count, int n,
                 int64_t* nearest) const;

 private:
  Partitions(int64_t width, bool spherical)
      : width_(width), metric_(spherical ? Metric::kDot : Metric::kL2) {}

  // The nearest among some centres, with how near. Less is nearer.
  Status NearestAmong(absl::Span<const float> centres, const float* vectors,
                      int64_t count, int n, int64_t* nearest,
                      float* costs) const;
  // The nearest centre for each of these rows of the sample.
  StatusOr<std::vector<int64_t>> Assign(absl::Span<const float> centres,
                                        const RowSource& sample,
                                        absl::Span<const int64_t> rows,
                                        const Workers& workers) const;
  StatusOr<std::vector<float>> KMeans(const RowSource& sample,
                                      absl::Span<const int64_t> rows,
                                      int64_t count, uint64_t seed,
                                      absl::FunctionRef<void(double)> progress,
                                      const Workers& workers) const;

  int64_t width_;
  Metric metric_;
  std::vector<float> centres_;
  // Both are empty without groups. A group's centres follow each other.
  std::vector<float> group_centres_;
  std::vector<int64_t> group_starts_;
};

}  // namespace ckpt

#endif  // CC_SEARCH_PARTITIONS_H_
