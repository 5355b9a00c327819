#include "cc/search/calibrate.h"

#include "absl/algorithm/container.h"
#include "cc/embedding/pool.h"
#include "cc/search/probe.h"
#include "cc/search/scorer.h"
#include "cc/search/top_k.h"
#include "tsl/platform/denormal.h"

namespace ckpt {
namespace {

constexpr int64_t kLargestK = Calibration::kKs[Calibration::kCounts - 1];
// At a larger k, one query's recall varies less, and costs more.
constexpr int64_t kMostQueries[Calibration::kCounts] = {TrialQueries::kMost,
                                                        1500, 1000, 400, 200};
// Only these go on to every level, to show its cost. The others end once they
// have found all.
constexpr int64_t kTimedQueries = 24;

// The trials at one k scan about so many times the index, or less.
constexpr double kMostPasses = 150;

using Levels = std::array<Calibration::Point, Calibration::kLevels>;

class Trials {
 public:
  Trials(const SearchIndex& index, const RowSource& rows,
         const TrialQueries& queries)
      : index_(index), rows_(rows), queries_(queries), count_(queries.count) {}

  int64_t count() const { return count_; }

  Status SearchExactly(const Workers& workers) {
    // Every search scores the irregular rows, so they say nothing here.
    TF_ASSIGN_OR_RETURN(irregular_, index_.IrregularRows());
    search_.subset.emplace(rows_.rows(), rows_.rows() - irregular_.size(),
                           [this](int64_t row) {
                             return !absl::c_binary_search(irregular_, row);
                           });
    TF_RETURN_IF_ERROR(search_.subset->Exclude(
        queries_.sources,
        EvenSplits(count_, queries_.sources.size() / count_)));
    scores_.resize(count_ * kLargestK), best_.resize(scores_.size());
    return TopK(rows_, search_, queries_.values.data(), scores_.data(),
                best_.data(), workers);
  }

  StatusOr<Levels> Run(int64_t query, int64_t k) const {
    Levels levels;
    levels.fill({1, 0, 0});
    const float* const vector = &queries_.values[query * rows_.width()];
    const Search search{1, k, search_.metric};
    const RowSubset all(rows_.rows());
    Contest<float> contest{search, all, vector, nullptr, SupportedKernels()[0]};
    const Scorer<float> scorer(contest, rows_, k);
    Probe probe(index_, CodeKernelsLike(contest.kernels));
    probe.Start(vector, k);
    for (int level = 0; level < Calibration::kLevels; ++level) {
      const float effort = Calibration::EffortAt(level);
      TF_RETURN_IF_ERROR(probe.Advance(effort, [&](int64_t row) {
        return search_.subset->Has(query, row) ? row : -1;
      }));
      Calibration::Point& point = levels[level];
      point.codes_scanned = probe.codes_scanned();
      contest.leaders.Clear();
      TF_RETURN_IF_ERROR(probe.Rescore(
          effort, [&](absl::Span<const int64_t> listed) -> StatusOr<double> {
            point.rows_read += listed.size();
            TF_RETURN_IF_ERROR(scorer.ScoreListed(listed, Workers()));
            return contest.leaders.Floor(0);
          }));
      point.recall = RecallOf(contest.leaders, query, k);
      if (point.recall == 1 && query >= kTimedQueries) break;
    }
    return levels;
  }

 private:
  // A row that ties with the last true one is as good.
  float RecallOf(Leaders<float>& leaders, int64_t query, int64_t k) const {
    float scores[kLargestK];
    int64_t found[kLargestK];
    leaders.Write(scores, found);
    const int64_t* const truth = &best_[query * kLargestK];
    const int64_t wanted = std::find(truth, truth + k, -1) - truth;
    if (wanted == 0) return 1;
    const float last = scores_[query * kLargestK + wanted - 1],
                sign = search_.metric == Metric::kL2 ? -1 : 1;
    int64_t right = 0;
    for (int64_t i = 0; i < wanted; ++i)
      right += sign * (scores[i] - last) >= -1e-6f * std::abs(last) ||
               (!std::isnan(scores[i]) &&
                std::find(truth, truth + wanted, found[i]) < truth + wanted);
    return static_cast<float>(right) / wanted;
  }

  const SearchIndex& index_;
  const RowSource& rows_;
  const TrialQueries& queries_;
  const int64_t count_;
  Search search_{count_, kLargestK, index_.header().metric};
  std::vector<int64_t> irregular_;
  std::vector<float> scores_;
  std::vector<int64_t> best_;
};

// How many passes over the index a trial takes, judged by these.
double PassesOfTrial(absl::Span<const Levels> trials,
                     const SearchIndex& index) {
  double codes = 0;
  for (const Levels& levels : trials)
    codes +=
        std::find_if(levels.begin(), levels.end() - 1, [](const auto& point) {
          return point.recall == 1;
        })->codes_scanned;
  return (codes / trials.size() + 1) /
         (index.header().blocks * BlockLayout::kRows + 1e5);
}

Calibration::Point Summary(absl::Span<const Levels> trials, int level) {
  const double count = trials.size(),
               timed = std::min<int64_t>(trials.size(), kTimedQueries);
  double mean = 0, square = 0, codes = 0, rows = 0;
  for (size_t i = 0; i < trials.size(); ++i) {
    const Calibration::Point& point = trials[i][level];
    mean += point.recall / count, square += point.recall * point.recall / count;
    if (i < timed)
      codes += point.codes_scanned / timed, rows += point.rows_read / timed;
  }
  // A few queries that all succeed show no error, but prove little.
  const double error =
      2 * std::sqrt(std::max(square - mean * mean, 0.0) / count) + 0.5 / count;
  return {static_cast<float>(mean - error), static_cast<float>(codes),
          static_cast<float>(rows)};
}

}  // namespace

StatusOr<Calibration> Calibrate(const SearchIndex& index, const RowSource& rows,
                                const TrialQueries& queries, double share,
                                const Workers& workers) {
  Calibration calibration;
  Trials trials(index, rows, queries);
  if (trials.count() == 0) return calibration;
  TF_RETURN_IF_ERROR(trials.SearchExactly(workers));
  for (int count = 0; count < Calibration::kCounts; ++count) {
    std::vector<Levels> results;
    const auto run_up_to = [&](int64_t end) {
      const int64_t done = results.size();
      results.resize(
          std::min({std::max(end, done), trials.count(), kMostQueries[count]}));
      return workers.ForEach(results.size() - done, [&](int64_t i) -> Status {
        const tsl::port::ScopedFlushDenormal flush_subnormals;
        TF_ASSIGN_OR_RETURN(results[done + i],
                            trials.Run(done + i, Calibration::kKs[count]));
        return OkStatus();
      });
    };
    TF_RETURN_IF_ERROR(run_up_to(kTimedQueries));
    TF_RETURN_IF_ERROR(
        run_up_to(share * kMostPasses / PassesOfTrial(results, index)));
    for (int level = 0; level < Calibration::kLevels; ++level)
      calibration.points[count][level] = Summary(results, level);
  }
  return calibration;
}

}  // namespace ckpt
