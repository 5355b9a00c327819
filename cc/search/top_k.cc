#include "cc/search/top_k.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <mutex>

#include "absl/container/flat_hash_set.h"
#include "cc/base/cast.h"
#include "cc/base/fields.h"
#include "cc/embedding/simd/screen.h"
#include "tsl/platform/denormal.h"

namespace ckpt {
namespace {

// Up to so many queries are scored one by one, and more as a matrix.
constexpr int64_t kFewQueries = 3;

// The best rows so far for each query. Thread-safe.
template <typename T>
class Leaders {
 public:
  explicit Leaders(const Search& search)
      : search_(search),
        heaps_(search.queries),
        floors_(search.queries, -INFINITY) {}

  // The least score that could still win, for each query. `spare` NaNs follow.
  std::vector<T> Floors(int spare) {
    std::lock_guard lock(mutex_);
    std::vector<T> floors = floors_;
    floors.resize(floors.size() + spare, NAN);
    return floors;
  }

  // Also raises the caller's `floors`.
  void Offer(absl::Span<const Hit> hits, int64_t first_row, int64_t first_query,
             std::vector<T>& floors) {
    std::lock_guard lock(mutex_);
    for (const Hit& hit : hits) {
      const int64_t query = first_query + hit.query;
      const Place place(-hit.score, first_row + hit.row);
      std::vector<Place>& heap = heaps_[query];
      if (Takes(place.second) && (!IsFull(heap) || place < heap[0])) {
        if (IsFull(heap)) {
          std::pop_heap(heap.begin(), heap.end());
          heap.pop_back();
        }
        heap.push_back(place);
        std::push_heap(heap.begin(), heap.end());
        if (IsFull(heap)) floors_[query] = -heap[0].first;
      }
      floors[query] = floors_[query];
    }
  }

  void Write(T* scores, int64_t* best) {
    for (std::vector<Place>& places : heaps_) {
      std::sort_heap(places.begin(), places.end());
      absl::flat_hash_set<int64_t> scored;
      for (size_t i = 0; !IsFull(places) && i < places.size(); ++i)
        scored.insert(places[i].second);
      for (int64_t row = 0; !IsFull(places); ++row) {
        if (Takes(row) && !scored.contains(row)) places.emplace_back(NAN, row);
      }
      for (const auto& [cost, row] : places) {
        *scores++ = search_.metric == Metric::kL2 ? std::abs(cost) : -cost;
        *best++ = row;
      }
    }
  }

 private:
  // Minus the score, and the row. The least is the best.
  using Place = std::pair<T, int64_t>;

  bool IsFull(const std::vector<Place>& heap) const {
    return static_cast<int64_t>(heap.size()) == search_.k;
  }
  bool Takes(int64_t row) const {
    return search_.index == nullptr || search_.index->Holds(row);
  }

  const Search& search_;
  std::mutex mutex_;
  std::vector<std::vector<Place>> heaps_;
  std::vector<T> floors_;
};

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
      if (score >= job.floors[query]) hits[found++] = {row, query, score};
    }
  }
  return found;
}

// Scores stretches of rows against all the queries.
template <typename T>
class Scorer {
 public:
  Scorer(const CodedRows& rows, const Search& search, const T* queries,
         const VectorKernels& kernels)
      : rows_(rows),
        search_(search),
        kernels_(kernels),
        width_(rows.width()),
        queries_(queries, queries + search.queries * width_) {
    const tsl::port::ScopedDontFlushDenormal keep_subnormals;
    for (int64_t query = 0;
         search.metric == Metric::kCosine && query < search.queries; ++query)
      NormalizeCarefully(queries_.data() + query * width_, width_);
    if constexpr (std::is_same_v<T, double>) {
      score_ = ScoreDoubles;
    } else if (search.queries <= kFewQueries) {
      score_ = kernels.score_few;
    } else {
      score_ = kernels.score_panel;
      const int panel = kernels.panel;
      screen_ = Screen::For(queries_.data(), search.queries, width_,
                            search.metric == Metric::kL2, panel);
      std::vector<T> columns(RoundUp(search.queries, panel) * width_);
      for (int64_t query = 0; query < search.queries; ++query) {
        for (int64_t at = 0; at < width_; ++at)
          columns[(query / panel * width_ + at) * panel + query % panel] =
              queries_[query * width_ + at];
      }
      queries_ = std::move(columns);
    }
  }

  void Score(const char* bytes, int64_t begin, int64_t end,
             Leaders<T>& leaders) const {
    const tsl::port::ScopedDontFlushDenormal keep_subnormals;
    const bool cosine = search_.metric == Metric::kCosine,
               decodes = cosine || rows_.coding() != RowCoding::kFloat32;
    // A row that is read again must stay in the first-level cache. The kernels
    // take six or twelve rows at a time.
    const int64_t step =
                      decodes || search_.queries > kFewQueries
                          ? std::clamp<int64_t>(260 / (width_ + 1), 1, 8) * 12
                          : 4096,
                  stride = rows_.bytes().row_bytes();
    std::vector<T> decoded(decodes ? step * width_ : 0),
        floors = leaders.Floors(kernels_.panel);
    const std::unique_ptr<Hit[]> hits(
        new Hit[step * std::min<int64_t>(search_.queries, kernels_.panel)]);
    Screening screening;
    for (int64_t first = begin, count; first < end;
         first += count, bytes += count * stride) {
      // The first steps are short, since nearly every row beats their floors.
      count = std::min({step, end - first, 96 + 4 * first});
      if (decodes) Decode(bytes, count, cosine, decoded.data());
      const char* const rows =
          decodes ? reinterpret_cast<const char*>(decoded.data()) : bytes;
      const bool screens = screen_ && screening.pause-- <= 0;
      if (screens) screen_->Round(rows, count, screening.rounded);
      for (int64_t query = 0; query < search_.queries;
           query += kernels_.panel) {
        const Scoring<T> job{search_.metric == Metric::kL2,
                             width_,
                             rows,
                             static_cast<int32_t>(count),
                             queries_.data() + query * width_,
                             static_cast<int32_t>(std::min<int64_t>(
                                 kernels_.panel, search_.queries - query)),
                             &floors[query]};
        const size_t found = screens
                                 ? ScoreKept(job, query, screening, hits.get())
                                 : score_(job, hits.get());
        if (found > 0) leaders.Offer({hits.get(), found}, first, query, floors);
      }
    }
  }

 private:
  // One thread's use of the screen.
  struct Screening {
    RoundedRows rounded;
    std::vector<int32_t> kept;
    std::vector<T> kept_rows;
    // Steps to take without it, since it has just kept most rows.
    int pause = 0;
  };

  // The same hits as score_ gives, from the rows that the screen keeps.
  int ScoreKept(Scoring<T> job, int64_t first_query, Screening& screening,
                Hit* hits) const {
    auto& [rounded, kept, kept_rows, pause] = screening;
    kept.resize(job.row_count);
    int count = job.row_count;
    if constexpr (std::is_same_v<T, float>)
      count = screen_->Keep(rounded, first_query, job.floors, kept.data());
    if (count == 0) return 0;
    if (count > job.row_count / 2) pause = 16;
    kept_rows.resize(count * width_);
    for (int i = 0; i < count; ++i)
      std::memcpy(&kept_rows[i * width_],
                  job.rows + kept[i] * width_ * sizeof(T), width_ * sizeof(T));
    job.rows = reinterpret_cast<const char*>(kept_rows.data());
    job.row_count = count;
    const int found = score_(job, hits);
    for (Hit& hit : absl::MakeSpan(hits, found)) hit.row = kept[hit.row];
    return found;
  }

  void Decode(const char* bytes, int count, bool normalize, T* out) const {
    if constexpr (std::is_same_v<T, float>) {
      kernels_.decode_rows(rows_.coding(), width_, bytes,
                           rows_.bytes().row_bytes(), count, normalize, out);
    } else {
      std::memcpy(out, bytes, count * width_ * sizeof(T));
      for (int row = 0; row < count; ++row)
        NormalizeCarefully(out + row * width_, width_);
    }
  }

  const CodedRows& rows_;
  const Search& search_;
  const VectorKernels& kernels_;
  const int64_t width_;
  std::vector<T> queries_;
  int (*score_)(const Scoring<T>&, Hit*);
  std::optional<Screen> screen_;
};

}  // namespace

StatusOr<Dims> Search::Prepare(const RowSource& rows, Dims shape) {
  if (!IsNumber(rows.dtype()) || tensorflow::DataTypeIsComplex(rows.dtype()) ||
      rows.row_shape().empty() || rows.width() == 0)
    return InvalidArgument(
        "top_k needs vectors of real numbers, but ", NameOf(rows),
        " has rows of ", DtypeName(rows.dtype()), ShapeText(rows.row_shape()));
  const int64_t count = index != nullptr ? index->size() : rows.rows();
  if (k < 0 || k > count)
    return InvalidArgument("k is ", k, ", but ", NameOf(rows), " has ", count,
                           " rows");
  const Dims& row = rows.row_shape();
  if (shape.size() < row.size() ||
      !std::equal(row.rbegin(), row.rend(), shape.rbegin()))
    return InvalidArgument("queries of shape ", ShapeText(shape),
                           " do not fit ", NameOf(rows),
                           ", whose rows have shape ", ShapeText(row));
  shape.resize(shape.size() - row.size());
  queries = NumElements(shape);
  shape.push_back(k);
  return shape;
}

template <typename T>
Status TopK(const RowSource& rows, const Search& search, const T* queries,
            T* scores, int64_t* best, const Workers& workers,
            const VectorKernels& kernels) {
  if (search.k == 0 || search.queries == 0) return OkStatus();
  // Within a task, the check would have only that thread.
  if (rows.stored() != nullptr)
    TF_RETURN_IF_ERROR(CheckFirstUse(*rows.stored(), workers));
  const CodedRows coded(rows, std::is_same_v<T, double>);
  const RowSource& source = coded.bytes();
  const Scorer<T> scorer(coded, search, queries, kernels);
  const bool far = rows.stored() != nullptr &&
                   (IsRemote(*rows.stored()) || IsBeyondMemory(*rows.stored()));
  const int64_t block =
      std::max<int64_t>((far ? 8 << 20 : 1 << 20) / source.row_bytes(), 1);
  // If the file changes under the map, the second pass reads it with every
  // check.
  for (std::optional<RowMap> map = far ? std::nullopt
                                       : source.Map(source.rows());
       ; map.reset()) {
    Leaders<T> leaders(search);
    TF_RETURN_IF_ERROR(workers.CheckingAtEnd([&](const Workers& workers) {
      return workers.ForRanges(
          source.rows(), block, [&](int64_t begin, int64_t end) {
            const char* bytes = map ? map->Stretch(begin, end) : nullptr;
            std::unique_ptr<char[]> copy;
            if (bytes == nullptr) {
              copy.reset(new char[(end - begin) * source.row_bytes()]);
              TF_RETURN_IF_ERROR(
                  source.ReadRows(begin, end, copy.get(), workers.Waiting(1)));
            }
            scorer.Score(copy ? copy.get() : bytes, begin, end, leaders);
            return OkStatus();
          });
    }));
    if (map && !map->Unchanged()) continue;
    leaders.Write(scores, best);
    return OkStatus();
  }
}

template Status TopK(const RowSource&, const Search&, const float*, float*,
                     int64_t*, const Workers&, const VectorKernels&);
template Status TopK(const RowSource&, const Search&, const double*, double*,
                     int64_t*, const Workers&, const VectorKernels&);

}  // namespace ckpt
