#ifndef CC_SEARCH_LEADERS_H_
#define CC_SEARCH_LEADERS_H_

#include <algorithm>
#include <cmath>
#include <mutex>

#include "absl/container/flat_hash_set.h"
#include "cc/embedding/simd/vector_kernels.h"
#include "cc/search/search.h"

namespace ckpt {

// From a place among the rows that are being read to the row that a search
// returns for it, or -1.
using RowAt = absl::FunctionRef<int64_t(int64_t)>;

// The best rows of a subset so far, for each query. Thread-safe.
template <typename T>
class Leaders {
 public:
  Leaders(const Search& search, const RowSubset& subset)
      : search_(search), subset_(subset) {
    Clear();
  }

  void Clear() {
    heaps_.assign(search_.queries, {});
    floors_.assign(search_.queries, -INFINITY);
  }

  bool AreFull() const {
    return std::all_of(heaps_.begin(), heaps_.end(),
                       [&](const auto& heap) { return IsFull(heap); });
  }

  // The least score that could still win.
  T Floor(int64_t query) {
    const std::lock_guard lock(mutex_);
    return floors_[query];
  }
  // Those of `count` queries, and then `spare` NaNs.
  std::vector<T> Floors(int64_t first_query, int64_t count, int spare) {
    std::vector<T> floors(count + spare, NAN);
    const std::lock_guard lock(mutex_);
    std::copy_n(&floors_[first_query], count, floors.begin());
    return floors;
  }

  // A query is offered no row twice. Also raises the caller's `floors`, which
  // start at `first_query`, as the hits' queries do.
  void Offer(absl::Span<const Hit> hits, RowAt row_at, int64_t first_query,
             T* floors) {
    const std::lock_guard lock(mutex_);
    for (const Hit& hit : hits) {
      const int64_t query = first_query + hit.query;
      if (hit.score >= floors_[query])
        Enter(query, {-hit.score, row_at(hit.row)});
      floors[hit.query] = floors_[query];
    }
  }

  // Rows of the subset that were never offered have no score but NaN, and come
  // next. After them, results are missing.
  void Write(T* scores, int64_t* best) {
    for (int64_t query = 0; query < search_.queries; ++query) {
      std::vector<Place>& places = heaps_[query];
      std::sort_heap(places.begin(), places.end());
      if (!IsFull(places)) AddUnscored(query, places);
      places.resize(search_.k, {INFINITY, -1});
      for (const auto& [cost, row] : places) {
        *scores++ = search_.metric == Metric::kL2 ? std::abs(cost) : -cost;
        *best++ = row;
      }
      places = {};
    }
  }

 private:
  // Minus the score, and the row. The least is the best.
  using Place = std::pair<T, int64_t>;

  bool IsFull(const std::vector<Place>& heap) const {
    return static_cast<int64_t>(heap.size()) == search_.k;
  }

  void Enter(int64_t query, const Place& place) {
    std::vector<Place>& heap = heaps_[query];
    if (place.second < 0 || (IsFull(heap) && !(place < heap[0])) ||
        !subset_.Has(query, place.second))
      return;
    if (IsFull(heap)) {
      std::pop_heap(heap.begin(), heap.end());
      heap.pop_back();
    }
    if (heap.empty()) heap.reserve(std::min<int64_t>(search_.k, 128));
    heap.push_back(place);
    std::push_heap(heap.begin(), heap.end());
    if (IsFull(heap)) floors_[query] = -heap[0].first;
  }

  void AddUnscored(int64_t query, std::vector<Place>& places) const {
    absl::flat_hash_set<int64_t> scored;
    for (const Place& place : places) scored.insert(place.second);
    for (int64_t row = subset_.Next(0); row < subset_.rows() && !IsFull(places);
         row = subset_.Next(row + 1)) {
      if (subset_.Has(query, row) && !scored.contains(row))
        places.emplace_back(NAN, row);
    }
  }

  const Search& search_;
  const RowSubset& subset_;
  std::mutex mutex_;
  std::vector<std::vector<Place>> heaps_;
  std::vector<T> floors_;
};

}  // namespace ckpt

#endif  // CC_SEARCH_LEADERS_H_
