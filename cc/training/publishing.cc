#include "cc/training/publishing.h"

#include "absl/algorithm/container.h"
#include "cc/checkpoint/delta_rows.h"
#include "cc/io/directory.h"
#include "cc/io/scratch_file.h"
#include "cc/search/index_builder.h"
#include "cc/search/search_index.h"
#include "cc/table/key_hash.h"
#include "cc/table/key_index_builder.h"
#include "cc/table/short_chains.h"
#include "cc/training/adopting.h"
#include "cc/training/numbered_rows.h"

namespace ckpt {
namespace {

// The deltas of a chain may take this share of the room of all its rows. Five
// versions that each change a tenth then hold two roots at most.
constexpr double kRoomForDeltas = 0.5;
// A search scores every changed row exactly.
constexpr double kRoomForDeltasOverIndex = 0.05;

using Base = std::shared_ptr<const BaseRows>;

// Row r is the current vector of the key that `keys_of` gives for r.
class CurrentRows : public RowSource {
 public:
  using KeysOf = std::function<Status(absl::Span<const int64_t>, void* keys)>;

  CurrentRows(const MutableRows& table, int column, int64_t rows,
              KeysOf keys_of)
      : RowSource(tensorflow::DT_FLOAT, rows,
                  {table.columns()->by_id.at(column).width}),
        table_(table),
        column_(column),
        keys_of_(std::move(keys_of)) {}

 private:
  // Its users ask only for rows that it has.
  Status Copy(absl::Span<const int64_t> ids, void* out,
              const Workers& workers) const override {
    const DataType dtype = table_.options().key_dtype;
    Elements buffer(dtype);
    void* const keys = buffer.Resize(ids.size());
    TF_RETURN_IF_ERROR(keys_of_(ids, keys));
    return table_.Lookup(column_, {dtype, keys, int64_t(ids.size())},
                         static_cast<float*>(out), workers);
  }

  const MutableRows& table_;
  const int column_;
  const KeysOf keys_of_;
};

TensorStream StreamOfKeys(std::string name, const Keys& keys,
                          absl::Span<const int64_t> order) {
  return {std::move(name),
          keys.dtype,
          {int64_t(order.size())},
          [=](ChunkVisitor visit) {
            Elements buffer(keys.dtype);
            void* const picked = buffer.Resize(order.size());
            PickKeys(keys.dtype, keys.data, order, picked);
            return visit(picked, order.size());
          }};
}

// Keys in the order in which a delta lists them.
struct Listing {
  // For each: its place among the given keys, and its row in the base.
  std::vector<int64_t> order, rows;
};

// Each key counts once. Those that `base`, which may be null, lacks come last.
StatusOr<Listing> ListOver(const BaseRows* base, const Keys& keys,
                           const Workers& workers) {
  std::vector<int64_t> rows(keys.size, kNoRow);
  if (base != nullptr)
    TF_RETURN_IF_ERROR(
        base->index().FindAll(keys.data, keys.size, rows.data(), workers));
  // Pairs of what orders a key, and its place.
  std::vector<std::pair<int64_t, int64_t>> parts[2];
  for (int64_t i = 0; i < keys.size; ++i)
    parts[rows[i] == kNoRow].emplace_back(
        rows[i] == kNoRow ? keys.Code(i) : rows[i], i);
  Listing listing;
  for (auto& part : parts) {
    absl::c_sort(part);
    for (size_t n = 0; n < part.size(); ++n) {
      const auto [rank, i] = part[n];
      if (n > 0 && rank == part[n - 1].first &&
          keys.Text(i) == keys.Text(part[n - 1].second))
        continue;
      listing.order.push_back(i), listing.rows.push_back(rows[i]);
    }
  }
  return listing;
}

class Publisher {
 public:
  Publisher(const MutableRows& table, const Publishing& request,
            const MutableRows::News& news, const Workers& workers)
      : table_(table),
        request_(request),
        news_(news),
        workers_(workers),
        is_closed_(news.columns->is_closed()),
        counts_(table.counts()),
        result_{{},
                {},
                news.mark,
                0,
                counts_.base + counts_.added,
                counts_.steps,
                news.sightings} {}

  StatusOr<Published> Run() && {
    for (size_t n = 0; n < request_.columns.size(); ++n)
      result_.initials.push_back(column(n).initial.Times(column(n).scale));
    TF_ASSIGN_OR_RETURN(const bool is_done, ExtendChains());
    if (!is_done) TF_RETURN_IF_ERROR(is_closed_ ? WriteMatrix() : WriteKeyed());
    return std::move(result_);
  }

 private:
  const VectorColumn& column(size_t n) const {
    return news_.columns->by_id.at(request_.columns[n]);
  }
  std::string PrefixOf(size_t n, const char* kind) const {
    return absl::StrCat(request_.prefix, "-", n, "-", kind);
  }
  Status Keep(const std::string& prefix, const Base& below = nullptr) {
    OpenOptions options;
    if (below) options.earlier = below->checkpoint();
    TF_ASSIGN_OR_RETURN(result_.tops.emplace_back(),
                        Checkpoint::Open(prefix, options, workers_));
    return OkStatus();
  }

  // Of all the columns' files: so many rows in deltas, or in packed tables.
  double DeltaBytes(double listed, double removed = 0) const {
    return PackedBytes(listed) +
           16 * (listed + removed) * request_.columns.size();
  }
  double PackedBytes(double rows) const {
    double floats = 0;
    for (size_t n = 0; n < request_.columns.size(); ++n)
      floats += column(n).width;
    return rows * 4 * floats;
  }
  double RoomForDeltas() const {
    return PackedBytes(result_.rows) *
           (request_.index ? kRoomForDeltasOverIndex : kRoomForDeltas);
  }

  // Empty unless the earlier chains are there, and can be built on.
  std::vector<Base> OpenEarlier() const {
    std::vector<Base> tops;
    if (!news_.continues || request_.earlier.size() != request_.columns.size())
      return {};
    for (size_t n = 0; n < request_.earlier.size(); ++n) {
      const auto top = OpenTop(table_, *news_.columns, request_.columns[n],
                               request_.earlier[n], {}, workers_);
      if (!top.ok()) return {};
      tops.push_back(*top);
    }
    if (!request_.index) return tops;
    const auto overlay = OverlayOf(tops[0]->entry());
    const SearchIndex* index =
        overlay ? SearchIndex::Of(*overlay->base, workers_).value_or(nullptr)
                : nullptr;
    if (index == nullptr || index->header().metric != *request_.index)
      return {};
    return tops;
  }

  // False where all rows are to be written instead.
  StatusOr<bool> ExtendChains() {
    const std::vector<Base> earlier = OpenEarlier();
    result_.changed_rows = result_.rows;
    if (earlier.empty()) return false;
    const DataType dtype = table_.options().key_dtype;
    Elements buffers[2] = {Elements(dtype), Elements(dtype)};
    const Keys written = news_.written.View(dtype, buffers[0]),
               gone = news_.removed.View(dtype, buffers[1]);
    TF_ASSIGN_OR_RETURN(const Listing listed,
                        ListOver(earlier[0].get(), written, workers_));
    TF_ASSIGN_OR_RETURN(const Listing left,
                        ListOver(earlier[0].get(), gone, workers_));
    Listing removed;
    const auto changed_end = absl::c_find(listed.rows, kNoRow);
    for (size_t n = 0; n < left.rows.size() && left.rows[n] != kNoRow; ++n) {
      if (!std::binary_search(listed.rows.begin(), changed_end, left.rows[n]))
        removed.order.push_back(left.order[n]),
            removed.rows.push_back(left.rows[n]);
    }
    result_.changed_rows = listed.rows.size() + removed.rows.size();
    if (result_.changed_rows == 0 && news_.factors[0] == 1 &&
        earlier[0]->floats().rows() == result_.rows) {
      for (const Base& top : earlier) result_.tops.push_back(top->checkpoint());
      return true;
    }

    // A chain of a Keras weight that lies on nothing starts with a delta.
    double bytes = DeltaBytes(listed.rows.size(), removed.rows.size()),
           room = RoomForDeltas();
    const double fresh = bytes;
    for (const DeltaLayout* delta = DeltaOf(earlier[0]->checkpoint().get());
         delta != nullptr; delta = DeltaOf(delta->base.get())) {
      const double own =
          DeltaBytes(delta->parts.keys->shape[0], delta->removed.size());
      if (delta->base) {
        bytes += own;
      } else {
        room = std::min(room, own);
      }
    }
    const bool merges =
        bytes > room || DeltasIn(*earlier[0]->checkpoint()) >= kLongestChain;
    if (merges) {
      TF_ASSIGN_OR_RETURN(const RowPlaces* places,
                          PlacesOf(earlier[0]->entry(), workers_));
      const double merged = fresh + (places ? DeltaBytes(places->listed.size(),
                                                         places->removed.size())
                                            : 0);
      if (merged > RoomForDeltas() / 2) return false;
    }
    for (size_t n = 0; n < earlier.size(); ++n) {
      TF_RETURN_IF_ERROR(WriteDelta(
          n, earlier[n], column(n).initial.Times(news_.earlier_scales[n]),
          news_.factors[n], written, listed, gone, removed));
      if (!merges) continue;
      CheckpointPtr& top = result_.tops.back();
      TF_ASSIGN_OR_RETURN(
          top, ShortenChain(top, earlier[n]->has_keys() ? "keys" : "",
                            *top->FindKey(is_closed_ ? "rows" : "values"),
                            PrefixOf(n, "merged"), workers_));
    }
    return true;
  }

  Status WriteDelta(size_t n, const Base& base, const InitialRows& initial,
                    float factor, const Keys& written, const Listing& listed,
                    const Keys& gone, const Listing& removed) {
    DeltaContents delta{
        {counts_.steps, 0, initial, news_.columns->rows}, {}, {factor}};
    if (base) {
      TF_ASSIGN_OR_RETURN(delta.base, base->Describe(workers_));
      delta.base.path = base->checkpoint()->path();
      delta.base.relative_path = Basename(delta.base.path);
    }
    const CurrentRows rows(table_, request_.columns[n], written.size,
                           [&](auto ids, void* keys) {
                             PickKeys(written.dtype, written.data, ids, keys);
                             return OkStatus();
                           });
    delta.tensors = {n == 0 ? StreamOfKeys("keys", written, listed.order)
                            : Listed("keys", listed.rows),
                     Listed("base_rows", listed.rows),
                     StreamOfRows("values", rows, listed.order, workers_),
                     NoState(listed.order.size()),
                     n == 0 ? StreamOfKeys("removed_keys", gone, removed.order)
                            : Listed("removed_keys", removed.rows),
                     Listed("removed_rows", removed.rows)};
    TF_RETURN_IF_ERROR(delta.Write(PrefixOf(n, "delta")));
    return Keep(PrefixOf(n, "delta"), base);
  }

  Status Pack(size_t n, const KeyIndex* keys, const RowSource& rows) {
    PackOptions options;
    if (request_.columns[n] == kValues && rows.dtype() != request_.dtype)
      options.dtype = request_.dtype;
    if (n == 0 && request_.index)
      options.search_index = SearchIndexBuilder({*request_.index});
    TF_RETURN_IF_ERROR(
        WritePacked(PrefixOf(n, "whole"), keys, rows, options, workers_)
            .status());
    return Keep(PrefixOf(n, "whole"));
  }

  // The rows that are not initial ones, if those are few and can be told.
  StatusOr<std::optional<std::vector<int64_t>>> FewRows() {
    const VectorColumn& whole = column(0);
    std::vector<int64_t> ids;
    if (whole.base && whole.scale != 0) {
      TF_ASSIGN_OR_RETURN(const RowPlaces* places,
                          PlacesOf(whole.base->entry(), workers_));
      const auto initial = places ? places->SoleInitial() : std::nullopt;
      if (!initial || places->kept > 0 ||
          (places->rows < result_.rows && !initial->IsNear(whole.initial)))
        return std::nullopt;
      result_.initials[0] = initial->Times(whole.scale);
      ids = places->listed.rows();
    }
    TF_RETURN_IF_ERROR(table_.VisitTouchedKeys([&](const Keys& keys) {
      for (int64_t i = 0; whole.place >= 0 && i < keys.size; ++i)
        ids.push_back(keys.Code(i));
      return OkStatus();
    }));
    absl::c_sort(ids);
    ids.erase(std::unique(ids.begin(), absl::c_lower_bound(ids, result_.rows)),
              ids.end());
    if (request_.index || DeltaBytes(ids.size()) > RoomForDeltas())
      return std::nullopt;
    return ids;
  }

  Status WriteMatrix() {
    TF_ASSIGN_OR_RETURN(const auto ids, FewRows());
    if (ids) {
      const Keys keys{tensorflow::DT_INT64, ids->data(), int64_t(ids->size())};
      TF_ASSIGN_OR_RETURN(const Listing listed,
                          ListOver(nullptr, keys, workers_));
      if (!news_.continues) result_.changed_rows = keys.size;
      return WriteDelta(0, nullptr, result_.initials[0], 1, keys, listed, keys,
                        {});
    }
    // These keep their search index, and their codes if they are quantized.
    const Base unchanged =
        request_.columns[0] == kValues ? table_.UnchangedBase() : nullptr;
    if (unchanged) return Pack(0, nullptr, StoredRows(unchanged->entry()));
    return Pack(0, nullptr,
                CurrentRows(table_, request_.columns[0], result_.rows,
                            [](auto ids, void* keys) {
                              absl::c_copy(ids, static_cast<int64_t*>(keys));
                              return OkStatus();
                            }));
  }

  Status WriteKeyed() {
    const DataType dtype = table_.options().key_dtype;
    TF_ASSIGN_OR_RETURN(MutableRows::Changes changes, table_.ListChanges());
    const NumberedRows all(table_, std::move(changes), {});
    const std::vector<int64_t> held = all.HeldRows(0, all.rows());
    TF_ASSIGN_OR_RETURN(const std::string path, AbsolutePath(request_.prefix));
    const IndexOptions spilling{false, kHashOdd[1], ScratchDirectoryFor(path)};
    Column keys(dtype, spilling.spill_directory);
    Elements buffer(dtype);
    TF_RETURN_IF_ERROR(workers_.Waiting(1).ForRanges(
        held.size(), 1 << 16, [&](int64_t begin, int64_t end) {
          void* const part = buffer.Resize(end - begin);
          TF_RETURN_IF_ERROR(
              all.KeysOf({&held[begin], size_t(end - begin)}, part, workers_));
          return keys.Append(part, end - begin);
        }));
    TF_ASSIGN_OR_RETURN(
        const KeyIndex index,
        BuildKeyIndex(std::move(keys), Column(dtype), spilling, workers_));
    const auto keys_of = [&](absl::Span<const int64_t> ids, void* out) {
      std::vector<int64_t> rows;
      for (const int64_t id : ids) rows.push_back(held[id]);
      return all.KeysOf(rows, out, Workers());
    };
    for (size_t n = 0; n < request_.columns.size(); ++n)
      TF_RETURN_IF_ERROR(
          Pack(n, n == 0 ? &index : nullptr,
               CurrentRows(table_, request_.columns[n], held.size(), keys_of)));
    return OkStatus();
  }

  const MutableRows& table_;
  const Publishing& request_;
  const MutableRows::News& news_;
  const Workers& workers_;
  const bool is_closed_;
  const MutableRows::Counts counts_;
  Published result_;
};

}  // namespace

StatusOr<Published> Publish(MutableRows& table, const Publishing& request,
                            const Workers& workers) {
  TF_RETURN_IF_ERROR(CheckTogether(table, request.columns));
  Published published;
  TF_RETURN_IF_ERROR(table.WithNews(
      request.columns, request.mark, workers,
      [&](const MutableRows::News& news) -> Status {
        TF_ASSIGN_OR_RETURN(published,
                            Publisher(table, request, news, workers).Run());
        return OkStatus();
      }));
  return published;
}

}  // namespace ckpt
