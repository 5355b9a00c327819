#include "cc/checkpoint/row_places.h"

#include "absl/algorithm/container.h"
#include "cc/read/row_map.h"

namespace ckpt {
namespace {

// Pairs of a row and its place, by ascending row.
using Listing = std::vector<std::pair<int64_t, int64_t>>;

// Of equal rows, that of `preferred` stays.
Listing Joined(const Listing& preferred, const Listing& others) {
  Listing all(preferred.size() + others.size());
  all.erase(absl::c_set_union(
                preferred, others, all.begin(),
                [](const auto& a, const auto& b) { return a.first < b.first; }),
            all.end());
  return all;
}

// RowPlaces, while layers are put on it.
class Stack {
 public:
  explicit Stack(const DeltaView& lowest)
      : result_{lowest.base, lowest.delta->base_size, lowest.delta->base_size},
        next_place_(result_.root_rows) {}

  Status Put(const DeltaView& view, const Workers& workers) {
    const DeltaLayout& delta = *view.delta;
    const float factor =
        view.kind == DeltaView::kKeys ? 1 : delta.parts.scales[0];
    result_.scale *= factor;
    for (RowPlaces::Layer& layer : result_.layers) {
      layer.scale *= factor, layer.initial_scale *= factor;
      layer.initial_end = std::min(layer.initial_end, view.rows);
    }
    if (view.kind != DeltaView::kKeys && delta.changed > 0) {
      TF_ASSIGN_OR_RETURN(const Listing changed, Own(*delta.parts.base_rows, 0,
                                                     delta.changed, workers));
      listed_ = Joined(changed, listed_);
    }
    if (view.kind == DeltaView::kById) {
      TF_RETURN_IF_ERROR(PutById(view, workers));
    } else {
      CloseGaps(delta.removed);
      int64_t row = delta.base_size - delta.removed.size();
      for (int64_t own = delta.changed; row < view.rows; ++own)
        listed_.emplace_back(row++, next_place_ + own);
    }
    result_.layers.push_back({&view, next_place_, 1, factor,
                              view.kind == DeltaView::kById ? view.rows : 0});
    next_place_ += view.own->shape[0], result_.rows = view.rows;
    return OkStatus();
  }

  RowPlaces Finish() && {
    std::vector<int64_t> rows;
    rows.reserve(listed_.size()), result_.places.reserve(listed_.size());
    int64_t beyond_root = result_.rows - result_.kept;
    for (const auto& [row, place] : listed_) {
      rows.push_back(row), result_.places.push_back(place);
      beyond_root -= row >= result_.kept;
      result_.has_initial_rows |= place < 0;
    }
    result_.has_initial_rows |= beyond_root > 0;
    result_.listed = RowSet(std::move(rows));
    result_.removed = RowSet(std::move(removed_));
    return std::move(result_);
  }

 private:
  // The layer's own rows from `begin` to `end`, under these numbers.
  StatusOr<Listing> Own(const Entry& numbers, int64_t begin, int64_t end,
                        const Workers& workers) const {
    TF_ASSIGN_OR_RETURN(const auto rows, ReadIntegers(numbers, workers));
    Listing own(end - begin);
    for (int64_t i = begin; i < end; ++i)
      own[i - begin] = {rows[i], next_place_ + i};
    // Without checksums, the file may have changed since it was opened.
    if (!AreAscendingRows(absl::MakeConstSpan(rows).subspan(begin, end - begin),
                          INT64_MAX))
      return DataLoss(Describe(numbers), " is out of order");
    return own;
  }

  // A removed row keeps its number, and reads as its initial one.
  Status PutById(const DeltaView& view, const Workers& workers) {
    const DeltaLayout& delta = *view.delta;
    Listing added, removed;
    if (delta.changed < view.own->shape[0]) {
      TF_ASSIGN_OR_RETURN(added, Own(*delta.parts.keys, delta.changed,
                                     view.own->shape[0], workers));
    }
    for (const int64_t row : delta.removed)
      removed.emplace_back(row, RowPlaces::InitialOf(result_.layers.size()));
    if (!added.empty() || !removed.empty())
      listed_ = Joined(Joined(added, removed), listed_);
    while (!listed_.empty() && listed_.back().first >= view.rows)
      listed_.pop_back();
    result_.kept = std::min(result_.kept, view.rows);
    return OkStatus();
  }

  void CloseGaps(const std::vector<int64_t>& gaps) {
    if (gaps.empty()) return;
    const RowSet earlier(removed_);
    for (const int64_t row : gaps) {
      if (row < result_.kept) removed_.push_back(earlier.NthOther(row));
    }
    result_.kept -= removed_.size() - earlier.size();
    absl::c_inplace_merge(removed_, removed_.begin() + earlier.size());
    size_t count = 0, passed = 0;
    for (const auto& [row, place] : listed_) {
      while (passed < gaps.size() && gaps[passed] < row) ++passed;
      if (passed == gaps.size() || gaps[passed] != row)
        listed_[count++] = {row - passed, place};
    }
    listed_.resize(count);
  }

  RowPlaces result_;
  int64_t next_place_;
  Listing listed_;
  std::vector<int64_t> removed_;
};

}  // namespace

StatusOr<RowPlaces> RowPlaces::Of(const DeltaView& view,
                                  const Workers& workers) {
  std::vector<const DeltaView*> views = {&view};
  // An initial row depends on its number, so no gap may close above one.
  for (bool has_gaps = false; views.back()->base != nullptr;) {
    const DeltaView &upper = *views.back(), *lower = ViewOf(*upper.base);
    has_gaps |= upper.kind != DeltaView::kById && !upper.delta->removed.empty();
    if (lower == nullptr || lower->own->dtype != view.own->dtype ||
        (has_gaps && lower->kind == DeltaView::kById))
      break;
    views.push_back(lower);
  }
  Stack stack(*views.back());
  for (; !views.empty(); views.pop_back())
    TF_RETURN_IF_ERROR(stack.Put(*views.back(), workers));
  return std::move(stack).Finish();
}

void RowPlaces::Find(absl::Span<const int64_t> ids, int64_t* found) const {
  // The passes have no branch that depends on whether a row is listed, and so
  // their cache misses overlap.
  constexpr size_t kRun = 256;
  for (size_t first = 0; first < ids.size(); first += kRun) {
    const size_t count = std::min(kRun, ids.size() - first);
    const int64_t* const run = &ids[first];
    int64_t *const out = found + first, hits[kRun], ranks[kRun], held = 0;
    for (size_t i = 0; i < count; ++i) {
      out[i] = IsRow(run[i], rows) ? run[i] : -1;
      if (out[i] < 0) continue;
      const RowSet::Place place = listed.Find(out[i]);
      hits[held] = i, ranks[held] = place.below, held += place.is_held;
    }
    for (int64_t n = 0; n < held; ++n) __builtin_prefetch(&places[ranks[n]]);
    for (size_t i = 0; removed.size() > 0 && i < count; ++i)
      out[i] = out[i] < 0 ? -1 : removed.NthOther(out[i]);
    for (size_t i = 0; has_initial_rows && i < count; ++i) {
      if (run[i] < kept || run[i] >= rows) continue;
      size_t layer = 0;
      while (layer + 1 < layers.size() && layers[layer].initial_end <= run[i])
        ++layer;
      out[i] = InitialOf(layer);
    }
    for (int64_t n = 0; n < held; ++n) out[hits[n]] = places[ranks[n]];
  }
}

const RowPlaces::Layer& RowPlaces::LayerAt(int64_t place) const {
  return absl::c_partition_point(layers, [&](const Layer& layer) {
    return layer.first_place <= place;
  })[-1];
}

bool RowPlaces::AreStored() const {
  return !has_initial_rows && (root != nullptr || kept == 0) && scale == 1 &&
         absl::c_all_of(layers,
                        [](const Layer& layer) { return layer.scale == 1; });
}

std::optional<InitialRows> RowPlaces::SoleInitial() const {
  const auto initial_of = [](const Layer& layer) {
    return layer.view->delta->parts.header.initial.Times(layer.initial_scale);
  };
  const InitialRows top = initial_of(layers.back());
  for (const Layer& layer : layers) {
    if (has_initial_rows &&
        (layer.initial_end > kept || !layer.view->delta->removed.empty()) &&
        !initial_of(layer).IsNear(top))
      return std::nullopt;
  }
  return top;
}

}  // namespace ckpt
