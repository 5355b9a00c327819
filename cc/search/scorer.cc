#include "cc/search/scorer.h"

#include "cc/base/fields.h"
#include "cc/catalog/checksums.h"
#include "cc/read/slices.h"
#include "tsl/platform/denormal.h"

namespace ckpt {
namespace {

// Up to so many queries are scored one by one, and more as a matrix.
constexpr int64_t kFewQueries = 3;
// Among fewer rows, too many reach a floor for the screen to pay.
constexpr int64_t kScreenedRows = 4096;

int ScoreDoubles(const Scoring<double>& job, Hit* hits) {
  int found = 0;
  for (int32_t row = 0; row < job.row_count; ++row) {
    for (int32_t query = 0; query < job.query_count; ++query) {
      double score = 0;
      for (int64_t at = 0; at < job.width; ++at) {
        const double a = Load<double>(job.rows +
                                      (row * job.width + at) * sizeof(double)),
                     b = job.queries[query * job.width + at];
        score += job.distance ? (a - b) * (b - a) : a * b;
      }
      if (job.bias != nullptr) score += job.bias[row];
      if (score >= job.floors[query]) hits[found++] = {row, query, score};
    }
  }
  return found;
}

}  // namespace

template <typename T>
struct Scorer<T>::Step {
  std::vector<T> decoded, bias;
  std::unique_ptr<Hit[]> hits;
  // The rest is the screen's.
  bool screens = false;
  // Steps to take without it, since it has just kept most rows.
  int pause = 0;
  RoundedRows rounded;
  T largest_bias = 0;
  std::vector<int32_t> kept;
  std::vector<T> kept_rows, kept_bias, lowered_floors;
};

template <typename T>
Scorer<T>::Scorer(Contest<T>& contest, const RowSource& rows, int64_t expected,
                  int64_t first_query, int64_t query_count)
    : contest_(contest),
      source_(rows),
      rows_(rows, std::is_same_v<T, double>),
      metric_(contest.search.metric),
      width_(rows.width()),
      first_query_(first_query),
      query_count_(query_count),
      queries_(contest.queries + first_query * width_,
               contest.queries + (first_query + query_count) * width_) {
  const tsl::port::ScopedDontFlushDenormal keep_subnormals;
  for (int64_t query = 0; metric_ == Metric::kCosine && query < query_count;
       ++query)
    NormalizeCarefully(queries_.data() + query * width_, width_);
  if constexpr (std::is_same_v<T, double>) {
    score_ = ScoreDoubles;
  } else if (query_count <= kFewQueries) {
    score_ = contest.kernels.score_few;
  } else {
    score_ = contest.kernels.score_panel;
    const int panel = contest.kernels.panel;
    if (expected >= kScreenedRows)
      screen_ = Screen::For(queries_.data(), query_count, width_,
                            metric_ == Metric::kL2, panel);
    std::vector<T> columns(RoundUp(query_count, panel) * width_);
    for (int64_t query = 0; query < query_count; ++query) {
      T* const column =
          &columns[query / panel * width_ * panel + query % panel];
      for (int64_t at = 0; at < width_; ++at)
        column[at * panel] = queries_[query * width_ + at];
    }
    queries_ = std::move(columns);
  }
}

template <typename T>
Status Scorer<T>::ScoreAll(int64_t first, int64_t last, RowAt row_at,
                           const Workers& workers) const {
  // Within a task, the check would have only that thread.
  if (source_.stored() != nullptr)
    TF_RETURN_IF_ERROR(CheckFirstUse(*source_.stored(), workers));
  const RowSource& source = rows_.bytes();
  const bool far = IsFar(source_);
  const int64_t block =
      std::max<int64_t>((far ? 8 << 20 : 1 << 20) / source.row_bytes(), 1);
  if (first == last) return OkStatus();
  // If the file changes under the map, the second pass reads it with every
  // check.
  for (std::optional<RowMap> map = far ? std::nullopt
                                       : source.Map(source.rows());
       ; map.reset()) {
    TF_RETURN_IF_ERROR(workers.CheckingAtEnd([&](const Workers& workers) {
      return workers.ForRanges(
          last - first, block, [&](int64_t begin, int64_t end) {
            begin += first, end += first;
            const char* bytes = map ? map->Stretch(begin, end) : nullptr;
            std::unique_ptr<char[]> copy;
            if (bytes == nullptr) {
              copy.reset(new char[(end - begin) * source.row_bytes()]);
              TF_RETURN_IF_ERROR(
                  source.ReadRows(begin, end, copy.get(), workers.Waiting(1)));
            }
            Score(copy ? copy.get() : bytes, end - begin,
                  [&](int64_t place) { return row_at(begin + place); });
            return OkStatus();
          });
    }));
    if (!map || map->Unchanged()) return OkStatus();
    contest_.leaders.Clear();
  }
}

template <typename T>
Status Scorer<T>::ScoreListed(absl::Span<const int64_t> rows,
                              const Workers& workers) const {
  if (rows.empty()) return OkStatus();
  if (source_.stored() != nullptr)
    TF_RETURN_IF_ERROR(CheckBeforeServing(*source_.stored(), workers));
  const RowSource& source = rows_.bytes();
  // A task's rows stay in the CPU's cache, unless many must be in flight.
  const int64_t block = std::max<int64_t>(
      (IsFar(source_) ? 4 << 20 : 128 << 10) / source.row_bytes(), 48);
  return workers.CheckingAtEnd([&](const Workers& workers) {
    return workers.ForRanges(
        rows.size(), block, [&](int64_t begin, int64_t end) {
          const auto part = rows.subspan(begin, end - begin);
          const std::unique_ptr<char[]> copy(
              new char[part.size() * source.row_bytes()]);
          TF_RETURN_IF_ERROR(
              source.Gather(part, copy.get(), workers.Waiting(1)));
          Score(copy.get(), part.size(),
                [&](int64_t place) { return part[place]; });
          return OkStatus();
        });
  });
}

template <typename T>
void Scorer<T>::Score(const char* bytes, int64_t total, RowAt row_at) const {
  const tsl::port::ScopedDontFlushDenormal keep_subnormals;
  const int64_t panel = contest_.kernels.panel;
  const bool decodes =
      metric_ == Metric::kCosine || rows_.coding() != RowCoding::kFloat32;
  // A row that is read again must stay in the first-level cache. The kernels
  // take six or twelve rows at a time.
  const int64_t most = std::min(
                    total,
                    decodes || query_count_ > kFewQueries
                        ? std::clamp<int64_t>(260 / (width_ + 1), 1, 8) * 12
                        : 4096),
                stride = rows_.bytes().row_bytes();
  Step step{
      std::vector<T>(decodes ? most * width_ : 0),
      std::vector<T>(contest_.bias != nullptr ? most : 0),
      std::unique_ptr<Hit[]>(new Hit[most * std::min(query_count_, panel)])};
  std::vector<T> floors =
      contest_.leaders.Floors(first_query_, query_count_, panel);
  for (int64_t first = 0, count; first < total;
       first += count, bytes += count * stride) {
    // The first steps are short while nearly every row beats their floors.
    count = std::min(
        {most, total - first, std::isinf(floors[0]) ? 96 + 4 * first : most});
    if (decodes) Decode(bytes, count, step.decoded.data());
    const char* const rows =
        decodes ? reinterpret_cast<const char*>(step.decoded.data()) : bytes;
    for (int64_t i = 0; contest_.bias != nullptr && i < count; ++i) {
      const int64_t row = row_at(first + i);
      step.bias[i] = row < 0 ? 0 : contest_.bias[row];
    }
    StartScreening(rows, count, step);
    for (int64_t query = 0; query < query_count_; query += panel) {
      const Scoring<T> job{
          metric_ == Metric::kL2,
          width_,
          rows,
          static_cast<int32_t>(count),
          queries_.data() + query * width_,
          static_cast<int32_t>(std::min(panel, query_count_ - query)),
          &floors[query],
          contest_.bias != nullptr ? step.bias.data() : nullptr};
      const size_t found = step.screens ? ScoreKept(job, query, step)
                                        : score_(job, step.hits.get());
      if (found == 0) continue;
      contest_.leaders.Offer(
          {step.hits.get(), found},
          [&](int64_t place) { return row_at(first + place); },
          first_query_ + query, &floors[query]);
    }
  }
}

template <typename T>
void Scorer<T>::StartScreening(const char* rows, int count, Step& step) const {
  step.screens = screen_ && step.pause-- <= 0;
  if (step.screens && !step.bias.empty()) {
    step.largest_bias = -INFINITY;
    for (int i = 0; i < count; ++i)
      step.largest_bias = std::max(step.largest_bias, step.bias[i]);
    step.screens = std::isfinite(step.largest_bias);
  }
  if (step.screens) screen_->Round(rows, count, step.rounded);
}

template <typename T>
int Scorer<T>::ScoreKept(Scoring<T> job, int64_t query, Step& step) const {
  const T* floors = job.floors;
  if (job.bias != nullptr) {
    // With room for the rounding of a sum and of this difference.
    step.lowered_floors.assign(floors, floors + contest_.kernels.panel);
    for (T& floor : step.lowered_floors) {
      floor = std::min(floor, std::numeric_limits<T>::max());
      floor -= step.largest_bias + std::abs(step.largest_bias) * 0x1p-20f +
               std::abs(floor) * 0x1p-20f;
    }
    floors = step.lowered_floors.data();
  }
  step.kept.resize(job.row_count);
  int count = job.row_count;
  if constexpr (std::is_same_v<T, float>)
    count = screen_->Keep(step.rounded, query, floors, step.kept.data());
  if (count == 0) return 0;
  if (count > job.row_count / 2) step.pause = 16;
  step.kept_rows.resize(count * width_);
  step.kept_bias.resize(count);
  for (int i = 0; i < count; ++i) {
    std::memcpy(&step.kept_rows[i * width_],
                job.rows + step.kept[i] * width_ * sizeof(T),
                width_ * sizeof(T));
    if (job.bias != nullptr) step.kept_bias[i] = job.bias[step.kept[i]];
  }
  job.rows = reinterpret_cast<const char*>(step.kept_rows.data());
  job.row_count = count;
  if (job.bias != nullptr) job.bias = step.kept_bias.data();
  const int found = score_(job, step.hits.get());
  for (Hit& hit : absl::MakeSpan(step.hits.get(), found))
    hit.row = step.kept[hit.row];
  return found;
}

template <typename T>
void Scorer<T>::Decode(const char* bytes, int count, T* out) const {
  if constexpr (std::is_same_v<T, float>) {
    contest_.kernels.decode_rows(rows_.coding(), width_, bytes,
                                 rows_.bytes().row_bytes(), count,
                                 metric_ == Metric::kCosine, out);
  } else {
    std::memcpy(out, bytes, count * width_ * sizeof(T));
    for (int row = 0; row < count; ++row)
      NormalizeCarefully(out + row * width_, width_);
  }
}

template class Scorer<float>;
template class Scorer<double>;

}  // namespace ckpt
