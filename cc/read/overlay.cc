#include "cc/read/overlay.h"

#include "absl/algorithm/container.h"
#include "cc/read/row_map.h"

namespace ckpt {
namespace {

int64_t CountBelow(absl::Span<const int64_t> ascending, int64_t limit) {
  return absl::c_lower_bound(ascending, limit) - ascending.begin();
}

// The place of `row` once the `removed` ones are gone, or -1.
int64_t PlaceWithout(absl::Span<const int64_t> removed, int64_t row) {
  const size_t before = CountBelow(removed, row);
  return before < removed.size() && removed[before] == row ? -1 : row - before;
}

}  // namespace

int64_t Overlay::RowOf(int64_t base_row) const {
  const int64_t row = PlaceWithout(removed, base_row);
  return IsRow(row, kept) && !absl::c_binary_search(changed, row) ? row : -1;
}

Overlay Overlay::Under(int64_t taken, absl::Span<const int64_t> now_removed,
                       absl::Span<const int64_t> now_changed,
                       float factor) const {
  taken = std::min(taken, kept);
  now_removed = now_removed.first(CountBelow(now_removed, taken));
  Overlay later{base, taken - static_cast<int64_t>(now_removed.size()),
                scale * factor, removed};
  for (const int64_t row : now_removed)
    later.removed.push_back(RowAmongKept(removed, row));
  absl::c_inplace_merge(later.removed, later.removed.begin() + removed.size());
  std::vector<int64_t> either;
  absl::c_set_union(changed, now_changed, std::back_inserter(either));
  for (const int64_t row : either) {
    if (const int64_t place = PlaceWithout(now_removed, row);
        IsRow(place, later.kept))
      later.changed.push_back(place);
  }
  return later;
}

std::shared_ptr<const Overlay> OverlayOf(const Entry& entry) {
  return entry.derived && !entry.elsewhere
             ? entry.derived->overlay()
             : std::make_shared<Overlay>(Overlay{&entry, entry.shape[0]});
}

}  // namespace ckpt
