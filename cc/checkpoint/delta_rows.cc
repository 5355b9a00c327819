#include "cc/checkpoint/delta_rows.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "cc/base/cast.h"
#include "cc/catalog/checksums.h"
#include "cc/read/stored_rows.h"

namespace ckpt {
namespace {

// Of the ids that are not negative.
struct Spread {
  explicit Spread(absl::Span<const int64_t> ids) {
    for (const int64_t id : ids) {
      if (id >= 0) low = std::min(low, id), high = std::max(high, id), ++count;
    }
  }
  // A pass asks for nearly every row of a stretch, which is best read as one.
  bool is_stretch() const { return count >= 256 && high - low <= 2 * count; }

  int64_t low = INT64_MAX, high = -1, count = 0;
};

Status GatherNumbers(const RowSource& rows, absl::Span<const int64_t> ids,
                     char* out, const Workers& workers) {
  const Spread spread(ids);
  if (!spread.is_stretch())
    return spread.count == 0 ? OkStatus() : rows.Gather(ids, out, workers);
  const int64_t bytes = rows.row_bytes(), low = spread.low;
  const std::unique_ptr<char[]> stretch(
      new char[(spread.high + 1 - low) * bytes]);
  TF_RETURN_IF_ERROR(
      rows.ReadRows(low, spread.high + 1, stretch.get(), workers));
  for (size_t i = 0; i < ids.size(); ++i) {
    if (ids[i] >= 0)
      std::memcpy(out + i * bytes, &stretch[(ids[i] - low) * bytes], bytes);
  }
  return OkStatus();
}

// The stored rows of a chain, by their places.
class PlacedRows : public RowSource {
 public:
  explicit PlacedRows(const RowPlaces& places)
      : PlacedRows(places, *places.layers.back().view->own) {}

  std::optional<RowMap> Map(size_t count) const override {
    if (parts_.empty() || parts_[0].second > 0) return std::nullopt;
    RowMap map(rows(), row_bytes());
    for (const auto& [entry, first] : parts_) {
      const auto part = entry->dtype == dtype() ? StoredRows(*entry).Map(count)
                                                : std::nullopt;
      if (!part || !map.Add(first, *part)) return std::nullopt;
    }
    return map;
  }

  Status Copy(absl::Span<const int64_t> places, void* out,
              const Workers& workers) const override {
    std::vector<int64_t> ids(places.size());
    for (const auto& [entry, first] : parts_) {
      for (size_t i = 0; i < ids.size(); ++i)
        ids[i] =
            IsRow(places[i] - first, entry->shape[0]) ? places[i] - first : -1;
      // A layer that is never read would keep all from being mapped.
      if (first > 0) TF_RETURN_IF_ERROR(CheckFirstUse(*entry, workers));
      const StoredRows rows(*entry);
      TF_RETURN_IF_ERROR(
          HoldsBytes(dtype()) ? rows.Gather(ids, out, workers)
          : entry->dtype == dtype()
              ? GatherNumbers(rows, ids, static_cast<char*>(out), workers)
              : GatherNumbers(*CastRows(rows, dtype()), ids,
                              static_cast<char*>(out), workers));
    }
    return OkStatus();
  }

 private:
  PlacedRows(const RowPlaces& places, const Entry& top)
      : RowSource(top.dtype, places.layers.back().first_place + top.shape[0],
                  absl::MakeConstSpan(top.shape).subspan(1)) {
    if (places.root != nullptr && places.root_rows > 0)
      parts_.emplace_back(places.root, 0);
    for (const RowPlaces::Layer& layer : places.layers) {
      if (layer.view->own->shape[0] > 0)
        parts_.emplace_back(layer.view->own, layer.first_place);
    }
  }

  // With their first places.
  std::vector<std::pair<const Entry*, int64_t>> parts_;
};

class MergedRows : public RowsInPlace {
 public:
  MergedRows(const DeltaView& view, uint64_t identity)
      : view_(view), identity_(identity) {}

  const DeltaView& view() const { return view_; }
  StatusOr<const RowPlaces*> Places(const Workers& workers) const {
    return places_.Get([&] { return RowPlaces::Of(view_, workers); });
  }

  std::optional<RowMap> Map(size_t count) const override {
    // After an error, reading the rows reports it.
    const RowPlaces* const places = Places(Workers()).value_or(nullptr);
    if (places == nullptr || !places->AreStored()) return std::nullopt;
    std::optional<RowMap> map = PlacedRows(*places).Map(count);
    if (map)
      map->GoThrough([places](auto ids, auto out) { places->Find(ids, out); });
    return map;
  }

  Status Gather(absl::Span<const int64_t> ids, void* out,
                const Workers& workers) const override {
    TF_ASSIGN_OR_RETURN(const RowPlaces* places, Places(workers));
    std::vector<int64_t> found(ids.size());
    TF_RETURN_IF_ERROR(
        workers.ForRanges(ids.size(), 8192, [&](int64_t begin, int64_t end) {
          places->Find(ids.subspan(begin, end - begin), &found[begin]);
          return OkStatus();
        }));
    const PlacedRows stored(*places);
    TF_RETURN_IF_ERROR(Spread(ids).is_stretch()
                           ? stored.Copy(found, out, workers)
                           : stored.Gather(found, out, workers));
    if (places->AreStored()) return OkStatus();
    return workers.ForRanges(ids.size(), 2048, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        Complete(*places, ids[i], found[i],
                 static_cast<char*>(out) + i * stored.row_bytes());
      return OkStatus();
    });
  }

  std::vector<const Entry*> sources() const override {
    if (view_.base == nullptr) return {view_.own};
    return {view_.base, view_.own};
  }

  uint64_t identity() const override { return identity_; }

  std::shared_ptr<const Overlay> overlay() const override {
    const RowPlaces* const places = Places(Workers()).value_or(nullptr);
    return places ? **overlay_.Get([&] { return Overlaid(*places); }) : nullptr;
  }

 private:
  // Makes a row that is not stored as it is.
  void Complete(const RowPlaces& places, int64_t id, int64_t place,
                void* out) const {
    if (view_.kind == DeltaView::kKeys) {
      if (IsRow(place, places.root_rows)) *static_cast<int64_t*>(out) = place;
      return;
    }
    if (place == -1) return;
    float *const row = static_cast<float*>(out), scale = places.scale;
    const int64_t width = view_.own->shape[1];
    if (place < 0) {
      const auto& layer = places.layers[RowPlaces::InitialOf(place)];
      layer.view->delta->parts.header.initial.Fill(id, width, row);
      scale = layer.initial_scale;
    } else if (place >= places.root_rows) {
      scale = places.LayerAt(place).scale;
    }
    for (int64_t at = 0; scale != 1 && at < width; ++at) row[at] *= scale;
  }

  static std::shared_ptr<const Overlay> Overlaid(const RowPlaces& places) {
    const auto below = places.root ? OverlayOf(*places.root) : nullptr;
    if (!below) return nullptr;
    std::vector<int64_t> changed;
    for (const int64_t row : places.listed.rows()) {
      if (row < places.kept) changed.push_back(places.removed.NthOther(row));
    }
    return std::make_shared<Overlay>(
        below->Under(places.removed.NthOther(places.kept),
                     places.removed.rows(), changed, places.scale));
  }

  const DeltaView view_;
  const uint64_t identity_;
  Lazy<RowPlaces> places_;
  Lazy<std::shared_ptr<const Overlay>> overlay_;
};

}  // namespace

const DeltaView* ViewOf(const Entry& entry) {
  const auto* merged = dynamic_cast<const MergedRows*>(entry.derived.get());
  return merged != nullptr ? &merged->view() : nullptr;
}

StatusOr<const RowPlaces*> PlacesOf(const Entry& entry,
                                    const Workers& workers) {
  const auto* merged = dynamic_cast<const MergedRows*>(entry.derived.get());
  return merged != nullptr ? merged->Places(workers) : nullptr;
}

StatusOr<std::vector<Entry>> MergedEntries(DeltaLayout& delta,
                                           uint64_t identity,
                                           const Workers& workers) {
  const DeltaParts& parts = delta.parts;
  const Status unfit = DataLoss("it is a delta whose rows do not fit its base");
  const Entry *keys = nullptr, *values = nullptr;
  if (delta.base) {
    TF_ASSIGN_OR_RETURN(values, delta.base->Find(parts.base.values));
    TF_RETURN_IF_ERROR(CheckHasRows(*values));
    delta.base_size = values->shape[0];
    if (!parts.base.keys.empty()) {
      TF_ASSIGN_OR_RETURN(keys, delta.base->Find(parts.base.keys));
      TF_RETURN_IF_ERROR(keys->error);
    }
    if (!IsNumber(values->dtype) ||
        values->shape != Dims{delta.base_size, parts.values->shape[1]} ||
        parts.keys->dtype != (keys ? keys->dtype : tensorflow::DT_INT64) ||
        (keys && keys->shape != Dims{delta.base_size}))
      return unfit;
  }
  TF_ASSIGN_OR_RETURN(const auto base_rows,
                      ReadIntegers(*parts.base_rows, workers));
  TF_ASSIGN_OR_RETURN(delta.removed,
                      ReadIntegers(*parts.removed_rows, workers));
  delta.changed = absl::c_find(base_rows, -1) - base_rows.begin();
  if (!AreAscendingRows(absl::MakeConstSpan(base_rows).first(delta.changed),
                        delta.base_size) ||
      !AreAscendingRows(delta.removed, delta.base_size))
    return unfit;

  std::vector<Entry> entries;
  const auto add = [&](std::string name, DeltaView::Kind kind,
                       const Entry* base, const Entry& own, int64_t rows) {
    Entry& entry = entries.emplace_back(Entry{name, own.dtype, own.shape});
    entry.shape[0] = rows;
    entry.derived = std::make_shared<MergedRows>(
        DeltaView{kind, &delta, base, &own, rows}, identity + entries.size());
  };
  const int64_t count =
      delta.base_size - delta.removed.size() + base_rows.size() - delta.changed;
  add("keys", DeltaView::kKeys, keys, *parts.keys, count);
  if (keys != nullptr && delta.base->packed() != nullptr) {
    if (const Entry* oov_token = delta.base->FindKey(kOovToken))
      entries.push_back(*oov_token);
  }
  const PackedLayout* packed = delta.base ? delta.base->packed() : nullptr;
  const bool is_closed = parts.header.rows >= 0;
  if ((delta.base || is_closed) && parts.keys->dtype == tensorflow::DT_INT64 &&
      (keys == nullptr ||
       (packed != nullptr && packed->header.keys_are_rows))) {
    std::vector<int64_t> added;
    if (delta.changed < parts.keys->shape[0]) {
      TF_ASSIGN_OR_RETURN(added, ReadIntegers(*parts.keys, workers));
      added.erase(added.begin(), added.begin() + delta.changed);
    }
    if (is_closed &&
        parts.header.rows >
            (int64_t{1} << 60) / std::max<int64_t>(parts.values->shape[1], 1))
      return unfit;
    // Keys far beyond the rows are hashes, which no matrix could hold.
    if (AreAscendingRows(
            added, is_closed ? parts.header.rows : 2 * count + (1 << 20))) {
      add("rows", DeltaView::kById, values, *parts.values,
          is_closed ? parts.header.rows
                    : std::max(delta.base_size,
                               added.empty() ? 0 : added.back() + 1));
    }
  }
  add("values", DeltaView::kValues, values, *parts.values, count);
  return entries;
}

}  // namespace ckpt
