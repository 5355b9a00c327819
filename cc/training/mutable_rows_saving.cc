// MutableRows as a delta, and back.
#include <algorithm>
#include <numeric>

#include "absl/algorithm/container.h"
#include "cc/read/slices.h"
#include "cc/training/mutable_rows.h"

namespace ckpt {
namespace {

// Pairs of what orders a row, and its slot.
using SlotOrder = absl::Span<const std::pair<int64_t, int64_t>>;

// A tensor with `width` elements for each slot, which write(slot, out) gives.
template <typename T, typename Write>
TensorStream ForEachSlot(std::string name, SlotOrder order,
                         std::optional<int64_t> width, const Workers& workers,
                         Write write) {
  Dims shape = {static_cast<int64_t>(order.size())};
  if (width) shape.push_back(*width);
  return {std::move(name), tensorflow::DataTypeToEnum<T>::value, shape,
          [=, size = width.value_or(1)](ChunkVisitor visit) {
            std::vector<T> chunk;
            return workers.Waiting(1).ForRanges(
                size > 0 ? order.size() : 0, (1 << 17) / (size + 1),
                [&](int64_t begin, int64_t end) {
                  chunk.resize((end - begin) * size);
                  for (int64_t i = begin; i < end; ++i)
                    write(order[i].second, &chunk[(i - begin) * size]);
                  return visit(chunk.data(), chunk.size());
                });
          }};
}

TensorStream KeysInOrder(std::string name, DataType dtype,
                         const TouchedRows& rows, SlotOrder order,
                         const Workers& workers) {
  const auto number = [&rows](int64_t slot, auto* out) {
    *out = rows.header(slot).code;
  };
  if (dtype == tensorflow::DT_INT32)
    return ForEachSlot<int32_t>(name, order, {}, workers, number);
  if (dtype == tensorflow::DT_INT64)
    return ForEachSlot<int64_t>(name, order, {}, workers, number);
  return ForEachSlot<tstring>(name, order, {}, workers,
                              [&rows](int64_t slot, tstring* out) {
                                AssignText(*out, rows.header(slot).key());
                              });
}

// Those that it lacks count as nothing.
int64_t WidthOf(const VectorColumns& all, absl::Span<const int> ids) {
  int64_t width = 0;
  for (const int id : ids)
    width += all.by_id.count(id) ? all.by_id.at(id).width : 0;
  return width;
}

// The next rows of a scan, whole.
Status ReadOn(Scanner& scanner, int64_t elements, DataType dtype, void* out,
              const Workers& workers) {
  for (char* at = static_cast<char*>(out); elements > 0;) {
    const int64_t count = scanner.PlanNext();
    TF_RETURN_IF_ERROR(scanner.ReadNext(at, workers));
    at += count * ElementSize(dtype), elements -= count;
  }
  return OkStatus();
}

// How many rows a closed table needs for it. An open one may have added keys,
// which come last.
StatusOr<int64_t> RowsOfDelta(const DeltaParts& delta, int64_t base_rows,
                              const Workers& workers) {
  const int64_t count = delta.keys->shape[0];
  if (delta.header.rows >= 0 || count == 0)
    return delta.header.rows >= 0 ? delta.header.rows : base_rows;
  int64_t last;
  TF_RETURN_IF_ERROR(
      StoredRows(*delta.keys).ReadRows(count - 1, count, &last, workers));
  return std::max(base_rows, std::min(last, INT64_MAX - 1) + 1);
}

}  // namespace

bool Shard::Has(const Keys& keys, int64_t i) const {
  if (keys.dtype == tensorflow::DT_STRING)
    return static_cast<int64_t>(keys.Code(i) % count) == index;
  return (static_cast<int64_t>(keys.Code(i)) % count + count) % count == index;
}

bool MutableRows::Saved::Fits(const DeltaParts& delta,
                              const VectorColumns& all) const {
  return (rule < 0 && columns.size() == 1) ||
         (delta.header.rule == rule && delta.scales.size() >= columns.size() &&
          delta.state->shape[1] ==
              WidthOf(all, absl::MakeConstSpan(columns).subspan(1)));
}

Status MutableRows::TakeStoredRows(const Workers& workers) {
  const auto base = state_.columns->values().base;
  std::vector<int> ids = {kValues};
  for (const auto& [id, column] : state_.columns->by_id) {
    if (column.base && id != kValues) ids.push_back(id);
  }
  if (state_.columns->is_closed() || !base) return OkStatus();
  TF_RETURN_IF_ERROR(Hold(ids, workers));
  const uint32_t bits = state_.BitsOf(ids);
  Elements buffer(options_.key_dtype);
  TF_RETURN_IF_ERROR(workers.Waiting(1).ForRanges(
      state_.counts.base, 1 << 16, [&](int64_t begin, int64_t end) -> Status {
        std::vector<int64_t> rows(end - begin);
        absl::c_iota(rows, begin);
        state_.LeaveOutGone(absl::MakeSpan(rows));
        rows.erase(std::remove(rows.begin(), rows.end(), kNoRow), rows.end());
        void* const keys = buffer.Resize(rows.size());
        TF_RETURN_IF_ERROR(base->index().CopyKeys(rows, keys, workers));
        TF_ASSIGN_OR_RETURN(
            const Touched touched,
            Touch(state_, {options_.key_dtype, keys, int64_t(rows.size())},
                  /*unread=*/0, workers));
        const std::lock_guard lock(rows_mutex_);
        state_.rows->Commit(touched.staged);
        for (const int64_t slot : touched.slots)
          state_.rows->header(slot).changed |= bits;
        return OkStatus();
      }));
  auto columns = std::make_shared<VectorColumns>(*state_.columns);
  for (size_t n = 1; n < ids.size(); ++n) columns->by_id[ids[n]].base = nullptr;
  const std::lock_guard lock(rows_mutex_);
  state_.columns = std::move(columns);
  return OkStatus();
}

Status MutableRows::Save(const Saved& saved, std::string_view prefix,
                         std::string_view scope, const DeltaBase& base,
                         std::string_view settings, const Workers& workers) {
  if (saved.columns.empty()) return InvalidArgument("a delta needs a column");
  TF_RETURN_IF_ERROR(PartFromParentProcess());
  const std::lock_guard change(change_mutex_);
  const bool has_values = saved.columns[0] == kValues,
             resumes = saved.resumes && has_values;
  // The state of a row is saved with its values, whether or not it has changed.
  if (saved.columns.size() > 1 || resumes)
    TF_RETURN_IF_ERROR(Hold(saved.columns, workers));
  if (saved.is_whole) TF_RETURN_IF_ERROR(TakeStoredRows(workers));
  TF_RETURN_IF_ERROR(Settle(workers));
  std::vector<float> scales;
  for (const int id : saved.columns) {
    TF_ASSIGN_OR_RETURN(const VectorColumn* column, state_.columns->Find(id));
    scales.push_back(column->scale);
  }
  const VectorColumn& values = state_.columns->by_id.at(saved.columns[0]);
  const TouchedRows& rows = *state_.rows;
  const uint32_t bits = state_.BitsOf(saved.columns);
  const auto row_of =
      [&rows,
       stored = saved.is_whole ? 0 : values.stored_rows()](int64_t slot) {
        return IsRow(rows.header(slot).base_row, stored)
                   ? rows.header(slot).base_row
                   : kNoRow;
      };
  // Changed rows of the base, and then added keys.
  MemoryLimit limit = options_.limit;
  limit.bytes /= 8;
  SpillingMemory memory(limit);
  TF_ASSIGN_OR_RETURN(char* bytes, memory.Take((rows.size() + 1) *
                                               sizeof(SlotOrder::value_type)));
  auto *const first = reinterpret_cast<std::pair<int64_t, int64_t>*>(bytes),
              *next = first;
  for (const bool is_added : {false, true}) {
    auto* const start = next;
    for (int64_t slot = 0; slot < rows.size(); ++slot) {
      const TouchedRows::Header& header = rows.header(slot);
      if ((header.changed & bits) != 0 && (row_of(slot) == kNoRow) == is_added)
        *next++ = {is_added ? int64_t(header.code) : header.base_row, slot};
    }
    std::sort(start, next);
  }
  const SlotOrder kept(first, next - first);
  std::vector<int64_t> removed;
  if (has_values && !saved.is_whole) removed = state_.GoneRows();

  const auto floats = [&](const char* name, std::vector<int> ids) {
    std::vector<const VectorColumn*> wanted;
    for (const int id : ids) wanted.push_back(&state_.columns->by_id.at(id));
    return ForEachSlot<float>(name, kept, WidthOf(*state_.columns, ids),
                              workers, [=](int64_t slot, float* out) {
                                for (const VectorColumn* column : wanted)
                                  out = std::copy_n(
                                      state_.vector(slot, column->place),
                                      column->width, out);
                              });
  };
  const auto scan_removed = [&](ChunkVisitor visit) {
    Elements buffer(options_.key_dtype);
    return workers.Waiting(1).ForRanges(
        removed.size(), 1 << 16, [&](int64_t begin, int64_t end) {
          void* const keys = buffer.Resize(end - begin);
          TF_RETURN_IF_ERROR(values.base->index().CopyKeys(
              {&removed[begin], size_t(end - begin)}, keys, workers));
          return visit(keys, end - begin);
        });
  };
  DeltaContents delta{
      {state_.counts.steps, saved.rule, values.initial, state_.columns->rows},
      base,
      scales,
      std::string(settings),
      {KeysInOrder("keys", options_.key_dtype, rows, kept, workers),
       ForEachSlot<int64_t>(
           "base_rows", kept, {}, workers,
           [&](int64_t slot, int64_t* out) { *out = row_of(slot); }),
       floats("values", {saved.columns[0]}),
       floats("state", {saved.columns.begin() + 1, saved.columns.end()}),
       {"removed_keys",
        options_.key_dtype,
        {int64_t(removed.size())},
        scan_removed},
       Listed("removed_rows", removed)}};
  if (resumes && state_.columns->by_id.count(kAges) > 0)
    delta.tensors.push_back(floats("ages", {kAges}));
  if (auto numbers = sightings_.Numbers(); resumes && !numbers.empty())
    delta.tensors.push_back(Listed("sightings", std::move(numbers)));
  return delta.Write(prefix, scope, [&] { return rows.CheckIntact(); });
}

Status MutableRows::RestoreInto(State& into, const DeltaParts& delta,
                                const Saved& saved, Shard shard,
                                const Workers& workers) const {
  // A key may have been removed from the base, and added again.
  TF_RETURN_IF_ERROR(Scan(
      *delta.removed_keys, workers, [&](const void* elements, int64_t count) {
        const Keys all{options_.key_dtype, elements, count};
        const KeyList own(all, [&](int64_t i) {
          return saved.columns[0] == kValues && shard.Has(all, i);
        });
        return RemoveFrom(into, own.keys(), workers, [](int64_t, bool) {});
      }));

  // Each tensor of floats, and the columns that lie side by side in it.
  std::vector<std::pair<const Entry*, std::vector<int>>> parts = {
      {delta.values, {saved.columns[0]}},
      {delta.state, {saved.columns.begin() + 1, saved.columns.end()}}};
  std::vector<int> ids = saved.columns;
  if (ids[0] == kValues && into.columns->by_id.count(kAges) > 0)
    parts.push_back({delta.ages, {kAges}}), ids.push_back(kAges);
  const uint32_t bits = into.BitsOf(ids);
  const int64_t step = (2 << 20) / (WidthOf(*into.columns, ids) + 16) + 1;
  Scanner key_scan(*delta.keys, SelectAll(*delta.keys), step,
                   CheckTime::kAtEnd);
  std::optional<Scanner> scans[3];
  for (size_t n = 0; n < parts.size(); ++n) {
    if (const Entry* entry = parts[n].first; entry && !parts[n].second.empty())
      scans[n].emplace(*entry, SelectAll(*entry), step * entry->shape[1],
                       CheckTime::kAtEnd);
  }
  Elements buffer(options_.key_dtype);
  std::vector<float> floats;
  return workers.Waiting(1).ForRanges(
      delta.keys->shape[0], step, [&](int64_t begin, int64_t end) -> Status {
        void* const elements = buffer.Resize(end - begin);
        const Keys all{options_.key_dtype, elements, end - begin};
        TF_RETURN_IF_ERROR(
            ReadOn(key_scan, all.size, all.dtype, elements, workers));
        const KeyList own(all, [&](int64_t i) { return shard.Has(all, i); });
        TF_ASSIGN_OR_RETURN(const Touched touched,
                            Touch(into, own.keys(), bits, workers));
        Commit(into, touched);
        for (const int64_t slot : touched.slots)
          into.rows->header(slot).changed |= bits;
        for (size_t n = 0; n < parts.size(); ++n) {
          const int64_t width = WidthOf(*into.columns, parts[n].second);
          floats.resize(all.size * width);
          if (scans[n]) {
            TF_RETURN_IF_ERROR(ReadOn(*scans[n], floats.size(),
                                      tensorflow::DT_FLOAT, floats.data(),
                                      workers));
          } else {
            // Rows whose ages were not saved count as new.
            std::fill_n(reinterpret_cast<Age*>(floats.data()),
                        floats.size() / 2, Age::At(delta.header.steps));
          }
          const float* from = floats.data();
          for (const int id : parts[n].second) {
            const VectorColumn& column = into.columns->by_id.at(id);
            for (size_t i = 0; i < touched.slots.size(); ++i)
              std::copy_n(from + own.positions()[i] * width, column.width,
                          into.vector(touched.slots[i], column.place));
            from += column.width;
          }
        }
        return OkStatus();
      });
}

Status MutableRows::Restore(absl::Span<const DeltaParts> deltas,
                            std::shared_ptr<const BaseRows> base,
                            const Saved& saved, Shard shard, bool resizes,
                            const Workers& workers) {
  if (deltas.empty() || saved.columns.empty())
    return InvalidArgument("there is nothing to restore");
  TF_RETURN_IF_ERROR(PartFromParentProcess());
  const std::lock_guard change(change_mutex_);
  TF_RETURN_IF_ERROR(Settle(workers));
  // The columns that stay cannot go on lying beside the old base.
  const auto old_base = state_.columns->values().base;
  if (saved.columns[0] == kValues && base != old_base &&
      absl::c_any_of(state_.columns->by_id, [&](const auto& each) {
        return each.second.base && each.first != kAges &&
               !absl::c_linear_search(saved.columns, each.first);
      }))
    TF_RETURN_IF_ERROR(TakeStoredRows(workers));
  VectorColumns columns = *state_.columns;
  std::vector<int> replaced = saved.columns;
  if (replaced[0] == kValues && columns.by_id.count(kAges) > 0)
    replaced.push_back(kAges);
  TF_RETURN_IF_ERROR(columns.Hold(replaced));
  int64_t steps = 0;
  std::optional<Sightings> sightings;
  if (saved.rule >= 0 && replaced[0] == kValues) sightings.emplace();
  for (const DeltaParts& delta : deltas) {
    const auto refusal = [&](const auto&... what) {
      return InvalidArgument(Quote(delta.keys->source), " was saved with ",
                             what..., " than this embedding has");
    };
    if (delta.keys->dtype != options_.key_dtype ||
        delta.values->shape[1] != WidthOf(columns, {replaced[0]}))
      return refusal(DtypeName(delta.keys->dtype), " keys and ",
                     delta.values->shape[1],
                     " columns, which is another layout");
    if (!saved.Fits(delta, columns))
      return refusal("another kind of optimizer");
    if (columns.is_closed()) {
      TF_ASSIGN_OR_RETURN(
          const int64_t rows,
          RowsOfDelta(delta, base ? base->floats().rows() : 0, workers));
      if (rows != columns.rows && delta.header.rows >= 0 && !resizes)
        return refusal(rows, " rows, which is another number");
      columns.rows = rows;
    }
    steps = std::max(steps, delta.header.steps);
    if (sightings && delta.sightings != nullptr) {
      TF_ASSIGN_OR_RETURN(const auto numbers,
                          ReadIntegers(*delta.sightings, workers));
      sightings->Add(numbers);
    }
  }
  std::map<int, int> others = AllAsTheyAre(columns);
  for (size_t n = 0; n < replaced.size(); ++n) {
    VectorColumn& column = columns.by_id[replaced[n]];
    others.erase(replaced[n]), column.lineage = NewLineage();
    if (n < saved.columns.size()) column.scale = deltas[0].scales[n];
    if (!columns.is_closed() && (column.base != old_base || base != old_base))
      column.base = nullptr;
  }
  if (columns.rows != state_.columns->rows) {
    for (auto& [id, column] : columns.by_id) column.lineage = NewLineage();
  }
  VectorColumn& values = columns.by_id[saved.columns[0]];
  values.base = std::move(base), values.initial = deltas[0].header.initial;
  values.stands_alone |= deltas[0].base.merged_from == kAnyBase;
  TF_ASSIGN_OR_RETURN(State state,
                      Rebuilt(state_, std::move(columns), others, workers));
  for (const DeltaParts& delta : deltas)
    TF_RETURN_IF_ERROR(RestoreInto(state, delta, saved, shard, workers));
  TF_RETURN_IF_ERROR(state.rows->CheckIntact());
  if (saved.columns[0] == kValues) state.counts.steps = steps;
  if (sightings) sightings_ = *std::move(sightings);
  by_age_.reset();
  Install(std::move(state));
  return OkStatus();
}

}  // namespace ckpt
