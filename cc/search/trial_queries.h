#ifndef CC_SEARCH_TRIAL_QUERIES_H_
#define CC_SEARCH_TRIAL_QUERIES_H_

#include "cc/read/row_source.h"

namespace ckpt {

// What an index is calibrated on.
struct TrialQueries {
  static constexpr int64_t kMost = 2000;

  // Some of a user's own, which are rows of real numbers.
  static StatusOr<TrialQueries> Among(const RowSource& given, uint64_t seed,
                                      const Workers& workers);
  // Up to `count` means of `blended` float32 rows each. They come from the end
  // of that seed's Permutation, whose start is the sample for the centres.
  static StatusOr<TrialQueries> FromRows(const RowSource& rows, int64_t count,
                                         int blended, uint64_t seed,
                                         const Workers& workers);

  // As far from the origin as these, but in random directions.
  TrialQueries Scrambled(absl::Span<const float> origin, uint64_t seed) const;

  int64_t count = 0;
  // Regular vectors that are not zero, in random order.
  std::vector<float> values;
  // The rows that each was made from, equally many. It may not find those.
  std::vector<int64_t> sources;
};

}  // namespace ckpt

#endif  // CC_SEARCH_TRIAL_QUERIES_H_
