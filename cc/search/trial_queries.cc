#include "cc/search/trial_queries.h"

#include <random>

#include "cc/base/permutation.h"
#include "cc/embedding/pool.h"
#include "cc/search/index_space.h"

namespace ckpt {

StatusOr<TrialQueries> TrialQueries::Among(const RowSource& given,
                                           uint64_t seed,
                                           const Workers& workers) {
  TF_ASSIGN_OR_RETURN(TrialQueries queries,
                      FromRows(given, kMost, 1, seed, workers));
  if (queries.count == 0)
    return InvalidArgument("no sample query is finite and other than zero");
  queries.sources.clear();
  return queries;
}

StatusOr<TrialQueries> TrialQueries::FromRows(const RowSource& rows,
                                              int64_t count, int blended,
                                              uint64_t seed,
                                              const Workers& workers) {
  TrialQueries queries;
  const int64_t width = rows.width();
  // A table may be mostly zeros.
  for (int64_t left = rows.rows(), tries = 0;
       queries.count < count && left >= blended && tries < 20; ++tries) {
    const Permutation shuffled(rows.rows(), seed);
    const int64_t drawn = std::min(count, left / blended);
    std::vector<int64_t> ids(drawn * blended);
    for (int64_t& id : ids) id = shuffled(--left);
    std::vector<float> means(drawn * width);
    TF_RETURN_IF_ERROR(
        Pool<float>(rows, {ids, EvenSplits(drawn, blended), Combiner::kMean},
                    nullptr, means.data(), nullptr, workers));
    for (int64_t i = 0; i < drawn && queries.count < count; ++i) {
      const float* const mean = &means[i * width];
      if (!IndexSpace::IsRegular(mean, width) || LengthOf(mean, width) == 0)
        continue;
      ++queries.count;
      queries.values.insert(queries.values.end(), mean, mean + width);
      queries.sources.insert(queries.sources.end(), &ids[i * blended],
                             &ids[i * blended] + blended);
    }
  }
  return queries;
}

TrialQueries TrialQueries::Scrambled(absl::Span<const float> origin,
                                     uint64_t seed) const {
  TrialQueries scrambled = *this;
  std::mt19937_64 random(seed);
  for (size_t i = 0; i < values.size(); ++i) {
    if (random() % 2)
      scrambled.values[i] = 2 * origin[i % origin.size()] - values[i];
  }
  return scrambled;
}

}  // namespace ckpt
