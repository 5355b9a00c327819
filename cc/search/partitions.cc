#include "cc/search/partitions.h"

#include <numeric>
#include <random>

#include "absl/algorithm/container.h"
#include "cc/embedding/pool.h"
#include "cc/search/top_k.h"
#include "cc/table/memory_rows.h"

namespace ckpt {
namespace {

// How many eighths of the sample each round of k-means takes. The first rounds
// only find the rough places, for which a part does as well as the whole.
constexpr int kEighthsInRound[] = {2, 2, 2, 3, 3, 4, 4, 6, 8, 8};
constexpr int64_t kMostUngrouped = 2048, kGroupSize = 256;
constexpr int kGroupsMet = 4;

// So many vectors stay in the second-level cache while centres pass them.
int64_t VectorsInCache(int64_t width) {
  return std::clamp<int64_t>((48 << 10) / width / 64 * 64, 64, 512);
}

}  // namespace

Status Partitions::NearestAmong(absl::Span<const float> centres,
                                const float* vectors, int64_t count, int n,
                                int64_t* nearest, float* costs) const {
  const BorrowedRows rows(tensorflow::DT_FLOAT, centres.data(),
                          centres.size() / width_, {width_});
  const int64_t step = VectorsInCache(width_);
  for (int64_t first = 0; first < count; first += step)
    TF_RETURN_IF_ERROR(TopK(rows, {std::min(step, count - first), n, metric_},
                            vectors + first * width_, costs + first * n,
                            nearest + first * n, Workers()));
  for (int64_t i = 0; metric_ == Metric::kDot && i < count * n; ++i)
    costs[i] = -costs[i];
  return OkStatus();
}

StatusOr<std::vector<int64_t>> Partitions::Assign(
    absl::Span<const float> centres, const RowSource& sample,
    absl::Span<const int64_t> rows, const Workers& workers) const {
  std::vector<int64_t> nearest(rows.size());
  TF_RETURN_IF_ERROR(workers.ForRanges(
      rows.size(), VectorsInCache(width_), [&](int64_t begin, int64_t end) {
        std::vector<float> vectors((end - begin) * width_), costs(end - begin);
        TF_RETURN_IF_ERROR(sample.Gather(rows.subspan(begin, end - begin),
                                         vectors.data(), Workers()));
        return NearestAmong(centres, vectors.data(), end - begin, 1,
                            &nearest[begin], costs.data());
      }));
  return nearest;
}

StatusOr<std::vector<float>> Partitions::KMeans(
    const RowSource& sample, absl::Span<const int64_t> all, int64_t count,
    uint64_t seed, absl::FunctionRef<void(double)> progress,
    const Workers& workers) const {
  std::vector<float> centres(count * width_);
  TF_RETURN_IF_ERROR(sample.Gather(all.first(count), centres.data(), workers));
  std::mt19937_64 random(seed);
  double done = 0;
  for (const int eighths : kEighthsInRound) {
    const auto rows = all.first(RoundUp(all.size() * eighths, 8) / 8);
    TF_ASSIGN_OR_RETURN(const auto nearest,
                        Assign(centres, sample, rows, workers));
    std::vector<std::vector<int64_t>> members(count);
    for (size_t i = 0; i < rows.size(); ++i)
      members[nearest[i]].push_back(rows[i]);
    for (std::vector<int64_t>& each : members) {
      if (each.empty()) each.push_back(rows[random() % rows.size()]);
    }
    TF_RETURN_IF_ERROR(workers.ForEach(count, [&](int64_t number) {
      const int64_t splits[] = {0,
                                static_cast<int64_t>(members[number].size())};
      float* const centre = &centres[number * width_];
      TF_RETURN_IF_ERROR(Pool<float>(sample,
                                     {members[number], splits, Combiner::kMean},
                                     nullptr, centre, nullptr, Workers()));
      if (metric_ == Metric::kDot) NormalizeCarefully(centre, width_);
      return OkStatus();
    }));
    progress((done += eighths) / absl::c_accumulate(kEighthsInRound, 0));
  }
  return centres;
}

StatusOr<Partitions> Partitions::Train(const RowSource& sample,
                                       const Training& training,
                                       const Workers& workers) {
  Partitions made(sample.width(), training.spherical);
  std::vector<int64_t> rows(sample.rows());
  std::iota(rows.begin(), rows.end(), 0);
  const int64_t count = std::min(training.count, sample.rows());
  if (count == 0) {
    made.centres_.resize(made.width_);
    return made;
  }
  if (count <= kMostUngrouped) {
    TF_ASSIGN_OR_RETURN(made.centres_,
                        made.KMeans(sample, rows, count, training.seed,
                                    training.progress, workers));
    return made;
  }
  const int64_t groups = count / kGroupSize;
  TF_ASSIGN_OR_RETURN(
      made.group_centres_,
      made.KMeans(
          sample, absl::MakeConstSpan(rows).subspan(0, 1024 * groups), groups,
          training.seed, [](double) {}, workers));
  TF_ASSIGN_OR_RETURN(const auto nearest,
                      made.Assign(made.group_centres_, sample, rows, workers));
  std::vector<std::vector<int64_t>> members(groups);
  for (const int64_t row : rows) members[nearest[row]].push_back(row);
  made.group_starts_ = {0};
  double done = 0;
  for (int64_t group = 0; group < groups; ++group) {
    // A group that the sample misses still needs a centre.
    if (members[group].empty()) members[group].push_back(rows[group]);
    const double share =
        static_cast<double>(members[group].size()) / rows.size();
    TF_ASSIGN_OR_RETURN(
        const auto centres,
        made.KMeans(
            sample, members[group], std::max<int64_t>(share * count, 1),
            training.seed + group + 1,
            [&](double part) { training.progress(done + share * part); },
            workers));
    absl::c_copy(centres, std::back_inserter(made.centres_));
    made.group_starts_.push_back(made.size());
    done += share;
  }
  return made;
}

Status Partitions::Nearest(const float* vectors, int64_t count, int n,
                           int64_t* nearest) const {
  std::vector<float> costs(count * std::max(n, kGroupsMet));
  if (group_centres_.empty())
    return NearestAmong(centres_, vectors, count, n, nearest, costs.data());
  std::vector<int64_t> found(costs.size());
  TF_RETURN_IF_ERROR(NearestAmong(group_centres_, vectors, count, kGroupsMet,
                                  found.data(), costs.data()));
  std::vector<std::vector<int64_t>> visitors(group_starts_.size() - 1);
  for (int64_t i = 0; i < count * kGroupsMet; ++i)
    visitors[found[i]].push_back(i);

  // For each vector, the nearest of each group that it meets.
  std::vector<std::pair<float, int64_t>> met(count * kGroupsMet * n);
  std::vector<float> gathered;
  for (size_t group = 0; group < visitors.size(); ++group) {
    gathered.clear();
    for (const int64_t visit : visitors[group]) {
      const float* const vector = vectors + visit / kGroupsMet * width_;
      gathered.insert(gathered.end(), vector, vector + width_);
    }
    const int64_t start = group_starts_[group];
    TF_RETURN_IF_ERROR(NearestAmong(
        absl::MakeConstSpan(centres_).subspan(
            start * width_, (group_starts_[group + 1] - start) * width_),
        gathered.data(), visitors[group].size(), n, found.data(),
        costs.data()));
    for (size_t i = 0; i < visitors[group].size() * n; ++i)
      met[visitors[group][i / n] * n + i % n] = {
          costs[i], found[i] < 0 ? -1 : start + found[i]};
  }
  for (int64_t i = 0; i < count; ++i) {
    const auto first = met.begin() + i * kGroupsMet * n;
    std::partial_sort(first, first + n, first + kGroupsMet * n);
    for (int j = 0; j < n; ++j) nearest[i * n + j] = first[j].second;
  }
  return OkStatus();
}

}  // namespace ckpt
