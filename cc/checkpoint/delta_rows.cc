#include "cc/checkpoint/delta_rows.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "cc/base/cast.h"
#include "cc/read/stored_rows.h"

namespace ckpt {
namespace {

// From a row of the base, or an added row number, to the delta's own row.
using Changes = absl::flat_hash_map<int64_t, int64_t>;

StatusOr<std::vector<int64_t>> ReadIntegers(const Entry& entry,
                                            const Workers& workers) {
  std::vector<int64_t> numbers(entry.shape[0]);
  TF_RETURN_IF_ERROR(ReadWhole(entry, numbers.data(), workers));
  return numbers;
}

bool AreAscendingRows(absl::Span<const int64_t> ids, int64_t rows) {
  return ids.empty() ||
         (ids[0] >= 0 && ids.back() < rows &&
          absl::c_adjacent_find(ids, std::greater_equal<>()) == ids.end());
}

// A pass asks for nearly every row of a stretch, which is best read as one.
Status GatherNumbers(const RowSource& rows, absl::Span<const int64_t> ids,
                     char* out, const Workers& workers) {
  int64_t low = INT64_MAX, high = -1, count = 0;
  for (const int64_t id : ids) {
    if (id >= 0) low = std::min(low, id), high = std::max(high, id), ++count;
  }
  if (count < 256 || high - low > 2 * count)
    return count == 0 ? OkStatus() : rows.Gather(ids, out, workers);
  const int64_t bytes = rows.row_bytes();
  const std::unique_ptr<char[]> stretch(new char[(high + 1 - low) * bytes]);
  TF_RETURN_IF_ERROR(rows.ReadRows(low, high + 1, stretch.get(), workers));
  for (size_t i = 0; i < ids.size(); ++i) {
    if (ids[i] >= 0)
      std::memcpy(out + i * bytes, &stretch[(ids[i] - low) * bytes], bytes);
  }
  return OkStatus();
}

class MergedRows : public DerivedRows {
 public:
  // `base` may be null: for keys, they are then the row numbers. Keys have no
  // `changes`. With `by_id`, no row is left out or moved.
  MergedRows(const DeltaLayout& delta, const Entry* base, const Entry& own,
             std::shared_ptr<const Changes> changes, bool by_id, int64_t rows,
             uint64_t identity)
      : delta_(delta),
        base_(base),
        own_(own),
        changes_(std::move(changes)),
        by_id_(by_id),
        rows_(rows),
        identity_(identity) {}

  Status Gather(absl::Span<const int64_t> ids, void* out,
                const Workers& workers) const override {
    std::vector<int64_t> from_base(ids.size(), -1), from_own(ids.size(), -1);
    const int64_t width = RowElements(own_),
                  kept = delta_.base_size - delta_.removed.size();
    for (size_t i = 0; i < ids.size(); ++i) {
      if (!IsRow(ids[i], rows_)) continue;
      if (!by_id_ && ids[i] >= kept) {
        from_own[i] = delta_.changed + ids[i] - kept;
        continue;
      }
      const int64_t row =
          by_id_ ? ids[i] : RowAmongKept(delta_.removed, ids[i]);
      if (const auto found = changes_->find(row); found != changes_->end()) {
        from_own[i] = found->second;
      } else if (by_id_ && (row >= delta_.base_size ||
                            absl::c_binary_search(delta_.removed, row))) {
        delta_.parts.header.initial.Fill(row, width,
                                         static_cast<float*>(out) + i * width);
      } else if (base_ == nullptr) {
        static_cast<int64_t*>(out)[i] = row;
      } else {
        from_base[i] = row;
      }
    }
    if (base_ != nullptr)
      TF_RETURN_IF_ERROR(GatherFrom(*base_, from_base, out, workers));
    const float scale =
        own_.dtype == tensorflow::DT_FLOAT ? delta_.parts.scales[0] : 1;
    for (size_t i = 0; scale != 1 && i < ids.size(); ++i) {
      if (!IsRow(ids[i], rows_) || from_own[i] >= 0) continue;
      float* const row = static_cast<float*>(out) + i * width;
      for (int64_t at = 0; at < width; ++at) row[at] *= scale;
    }
    return GatherFrom(own_, from_own, out, workers);
  }

  std::vector<const Entry*> sources() const override {
    if (base_ == nullptr) return {&own_};
    return {base_, &own_};
  }

  uint64_t identity() const override { return identity_; }

  std::shared_ptr<const Overlay> overlay() const override {
    return **overlay_.Get([&] { return Overlaid(); });
  }

 private:
  std::shared_ptr<const Overlay> Overlaid() const {
    const auto below = base_ != nullptr ? OverlayOf(*base_) : nullptr;
    if (!below) return nullptr;
    // By id, a removed row keeps its place, and reads as its initial one.
    std::vector<int64_t> changed, removed;
    (by_id_ ? changed : removed) = delta_.removed;
    for (const auto& [row, own] : *changes_) changed.push_back(row);
    absl::c_sort(changed);
    changed.erase(std::unique(changed.begin(), changed.end()), changed.end());
    return std::make_shared<Overlay>(below->Under(
        by_id_ ? std::min(rows_, delta_.base_size) : delta_.base_size, removed,
        changed, delta_.parts.scales[0]));
  }

  Status GatherFrom(const Entry& entry, absl::Span<const int64_t> ids,
                    void* out, const Workers& workers) const {
    const StoredRows rows(entry);
    if (HoldsBytes(entry.dtype)) return rows.Gather(ids, out, workers);
    if (entry.dtype == own_.dtype)
      return GatherNumbers(rows, ids, static_cast<char*>(out), workers);
    return GatherNumbers(*CastRows(rows, own_.dtype), ids,
                         static_cast<char*>(out), workers);
  }

  const DeltaLayout& delta_;
  const Entry* const base_;
  const Entry& own_;
  const std::shared_ptr<const Changes> changes_;
  const bool by_id_;
  const int64_t rows_;
  const uint64_t identity_;
  Lazy<std::shared_ptr<const Overlay>> overlay_;
};

}  // namespace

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

  const auto changes = std::make_shared<Changes>(base_rows.size());
  for (int64_t row = 0; row < delta.changed; ++row)
    changes->emplace(base_rows[row], row);
  std::vector<Entry> entries;
  const auto add = [&](std::string name, const Entry* base, const Entry& own,
                       int64_t rows) {
    Entry& entry = entries.emplace_back(Entry{name, own.dtype, own.shape});
    entry.shape[0] = rows;
    entry.derived = std::make_shared<MergedRows>(
        delta, base, own,
        name == "keys" ? std::make_shared<Changes>() : changes, name == "rows",
        rows, identity + entries.size());
  };
  const int64_t count =
      delta.base_size - delta.removed.size() + base_rows.size() - delta.changed;
  add("keys", keys, *parts.keys, count);
  if (keys != nullptr && delta.base->packed() != nullptr) {
    if (const Entry* oov_token = delta.base->FindKey(kOovToken))
      entries.push_back(*oov_token);
  }
  const PackedLayout* packed = delta.base ? delta.base->packed() : nullptr;
  const bool is_closed = parts.header.rows >= 0;
  if ((delta.base || is_closed) && parts.keys->dtype == tensorflow::DT_INT64 &&
      (keys == nullptr ||
       (packed != nullptr && packed->header.keys_are_rows))) {
    TF_ASSIGN_OR_RETURN(const auto ids, ReadIntegers(*parts.keys, workers));
    if (is_closed &&
        parts.header.rows >
            (int64_t{1} << 60) / std::max<int64_t>(parts.values->shape[1], 1))
      return unfit;
    // Keys far beyond the rows are hashes, which no matrix could hold.
    const auto added = absl::MakeConstSpan(ids).subspan(delta.changed);
    if (AreAscendingRows(
            added, is_closed ? parts.header.rows : 2 * count + (1 << 20))) {
      for (size_t i = 0; i < added.size(); ++i)
        changes->emplace(added[i], delta.changed + i);
      add("rows", values, *parts.values,
          is_closed ? parts.header.rows
                    : std::max(delta.base_size,
                               added.empty() ? 0 : added.back() + 1));
    }
  }
  add("values", values, *parts.values, count);
  return entries;
}

}  // namespace ckpt
