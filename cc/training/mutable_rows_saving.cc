// MutableRows as a delta, and back.
#include <algorithm>

#include "cc/formats/tensorflow/v2_writer.h"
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

template <typename T>
TensorStream Listed(std::string name, std::vector<T> elements) {
  return {std::move(name),
          tensorflow::DataTypeToEnum<T>::value,
          {static_cast<int64_t>(elements.size())},
          [elements](ChunkVisitor visit) {
            return visit(elements.data(), elements.size());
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

bool MutableRows::Saved::Fits(const DeltaParts& delta) const {
  const int64_t slots = columns.size() - 1;
  return (rule < 0 && slots == 0) ||
         (delta.header.rule == rule &&
          delta.state->shape[1] == slots * delta.values->shape[1]);
}

Status MutableRows::Save(const Saved& saved, std::string_view prefix,
                         std::string_view scope, const DeltaBase& base,
                         std::string_view settings, const Workers& workers) {
  if (saved.columns.empty()) return InvalidArgument("a delta needs a column");
  TF_RETURN_IF_ERROR(PartFromParentProcess());
  const std::lock_guard change(change_mutex_);
  // The state of a row is saved with its values, whether or not it has changed.
  if (saved.columns.size() > 1)
    TF_RETURN_IF_ERROR(Hold(saved.columns, workers));
  TF_RETURN_IF_ERROR(Settle(workers));
  std::vector<int> places;
  std::vector<float> scales;
  for (const int id : saved.columns) {
    TF_ASSIGN_OR_RETURN(const VectorColumn* column, state_.columns->Find(id));
    places.push_back(column->place), scales.push_back(column->scale);
  }
  const VectorColumn& values = state_.columns->by_id.at(saved.columns[0]);
  const TouchedRows& rows = *state_.rows;
  const uint32_t bits = state_.BitsOf(saved.columns);
  const auto row_of = [&rows, stored = values.stored_rows()](int64_t slot) {
    return IsRow(rows.header(slot).base_row, stored)
               ? rows.header(slot).base_row
               : kNoRow;
  };
  // Changed rows of the base, added keys, and then removed rows of the base.
  MemoryLimit limit = options_.limit;
  limit.bytes /= 8;
  SpillingMemory memory(limit);
  TF_ASSIGN_OR_RETURN(char* bytes, memory.Take((rows.size() + 1) *
                                               sizeof(SlotOrder::value_type)));
  auto *const first = reinterpret_cast<std::pair<int64_t, int64_t>*>(bytes),
              *next = first;
  size_t ends[3];
  for (int part = 0; part < 3; ++part) {
    auto* const start = next;
    for (int64_t slot = 0; slot < rows.size(); ++slot) {
      const TouchedRows::Header& header = rows.header(slot);
      if ((header.changed & bits) != 0 && header.removed == (part == 2) &&
          (row_of(slot) == kNoRow) == (part == 1))
        *next++ = {part == 1 ? int64_t(header.code) : header.base_row, slot};
    }
    std::sort(start, next);
    ends[part] = next - first;
  }
  const SlotOrder kept(first, ends[1]),
      removed(first + ends[1], ends[2] - ends[1]);

  const auto name = [&](const char* part) {
    return absl::StrCat(scope, "_DELTA/", part);
  };
  const auto base_row = [&](int64_t slot, int64_t* out) {
    *out = row_of(slot);
  };
  const int64_t dim = options_.dim;
  const auto floats = [&](const char* part, absl::Span<const int> wanted) {
    return ForEachSlot<float>(name(part), kept, wanted.size() * dim, workers,
                              [=](int64_t slot, float* out) {
                                for (const int place : wanted)
                                  out = std::copy_n(state_.vector(slot, place),
                                                    dim, out);
                              });
  };
  TF_ASSIGN_OR_RETURN(const auto writer, NewBundleWriter(prefix));
  for (const TensorStream& part :
       {Listed(name("header"), DeltaHeader{state_.counts.steps, saved.rule,
                                           values.initial, state_.columns->rows}
                                   .Numbers()),
        Listed(name("scales"), scales),
        Listed<tstring>(name("base"), {base.path, base.relative_path, base.keys,
                                       base.values, base.identity}),
        Listed<tstring>(name("settings"), {tstring(settings)}),
        KeysInOrder(name("keys"), options_.key_dtype, rows, kept, workers),
        ForEachSlot<int64_t>(name("base_rows"), kept, {}, workers, base_row),
        floats("values", absl::MakeConstSpan(places).first(1)),
        floats("state", absl::MakeConstSpan(places).subspan(1)),
        KeysInOrder(name("removed_keys"), options_.key_dtype, rows, removed,
                    workers),
        ForEachSlot<int64_t>(name("removed_rows"), removed, {}, workers,
                             base_row)})
    TF_RETURN_IF_ERROR(writer->Add(part));
  TF_RETURN_IF_ERROR(rows.CheckIntact());
  return writer->Commit();
}

Status MutableRows::RestoreInto(State& into, const DeltaParts& delta,
                                const Saved& saved, bool removals, Shard shard,
                                const Workers& workers) const {
  const Entry& stored = removals ? *delta.removed_keys : *delta.keys;
  const int64_t dim = options_.dim, state = (saved.columns.size() - 1) * dim,
                step = (2 << 20) / (dim + state + 16) + 1;
  const uint32_t bits = into.BitsOf(saved.columns);
  std::vector<int> places;
  for (const int id : saved.columns)
    places.push_back(into.columns->by_id.at(id).place);
  Scanner key_scan(stored, SelectAll(stored), step, CheckTime::kAtEnd),
      value_scan(*delta.values, SelectAll(*delta.values), step * dim,
                 CheckTime::kAtEnd),
      state_scan(*delta.state, SelectAll(*delta.state),
                 step * std::max(state, dim), CheckTime::kAtEnd);
  Elements buffer(stored.dtype);
  std::vector<float> values, states;
  return workers.Waiting(1).ForRanges(
      stored.shape[0], step, [&](int64_t begin, int64_t end) -> Status {
        void* elements = buffer.Resize(end - begin);
        TF_RETURN_IF_ERROR(
            ReadOn(key_scan, end - begin, stored.dtype, elements, workers));
        values.resize(removals ? 0 : (end - begin) * dim),
            states.resize(removals ? 0 : (end - begin) * state);
        TF_RETURN_IF_ERROR(ReadOn(value_scan, values.size(),
                                  tensorflow::DT_FLOAT, values.data(),
                                  workers));
        TF_RETURN_IF_ERROR(ReadOn(state_scan, states.size(),
                                  tensorflow::DT_FLOAT, states.data(),
                                  workers));
        const Keys all{stored.dtype, elements, end - begin};
        const KeyList own(all, [&](int64_t i) { return shard.Has(all, i); });
        TF_ASSIGN_OR_RETURN(const Touched touched,
                            Touch(into, own.keys(), bits, workers));
        Commit(into, touched);
        for (size_t i = 0; i < touched.slots.size(); ++i) {
          const int64_t slot = touched.slots[i], at = own.positions()[i];
          if (removals) {
            MarkRemoved(into, slot);
            continue;
          }
          std::copy_n(&values[at * dim], dim, into.vector(slot, places[0]));
          for (size_t n = 1; n < places.size(); ++n)
            std::copy_n(&states[at * state + (n - 1) * dim], dim,
                        into.vector(slot, places[n]));
          into.rows->header(slot).changed |= bits;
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
  VectorColumns columns = *state_.columns;
  TF_RETURN_IF_ERROR(columns.Hold(saved.columns));
  int64_t steps = 0;
  for (const DeltaParts& delta : deltas) {
    const auto refusal = [&](const auto&... what) {
      return InvalidArgument(Quote(delta.keys->source), " was saved with ",
                             what..., " than this embedding has");
    };
    if (delta.keys->dtype != options_.key_dtype ||
        delta.values->shape[1] != options_.dim)
      return refusal(DtypeName(delta.keys->dtype), " keys and ",
                     delta.values->shape[1],
                     " columns, which is another layout");
    if (!saved.Fits(delta)) return refusal("another kind of optimizer");
    if (columns.is_closed()) {
      TF_ASSIGN_OR_RETURN(
          const int64_t rows,
          RowsOfDelta(delta, base ? base->floats().rows() : 0, workers));
      if (rows != columns.rows && delta.header.rows >= 0 && !resizes)
        return refusal(rows, " rows, which is another number");
      columns.rows = rows;
    }
    steps = std::max(steps, delta.header.steps);
  }
  std::map<int, int> others;
  for (const auto& [id, column] : columns.by_id) others[id] = id;
  for (size_t n = 0; n < saved.columns.size(); ++n) {
    others.erase(saved.columns[n]);
    columns.by_id[saved.columns[n]].scale = deltas[0].scales[n];
  }
  VectorColumn& values = columns.by_id[saved.columns[0]];
  values.base = std::move(base), values.initial = deltas[0].header.initial;
  TF_ASSIGN_OR_RETURN(State state,
                      Rebuilt(state_, std::move(columns), others, workers));
  for (const DeltaParts& delta : deltas) {
    for (const bool removals : {false, true})
      TF_RETURN_IF_ERROR(
          RestoreInto(state, delta, saved, removals, shard, workers));
  }
  TF_RETURN_IF_ERROR(state.rows->CheckIntact());
  if (saved.columns[0] == kValues) state.counts.steps = steps;
  Install(std::move(state));
  return OkStatus();
}

}  // namespace ckpt
