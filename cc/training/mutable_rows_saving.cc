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

}  // namespace

bool Shard::Has(const Keys& keys, int64_t i) const {
  if (keys.dtype == tensorflow::DT_STRING)
    return static_cast<int64_t>(keys.Code(i) % count) == index;
  return (static_cast<int64_t>(keys.Code(i)) % count + count) % count == index;
}

Status MutableRows::Save(std::string_view prefix, std::string_view scope,
                         const DeltaBase& base, std::string_view settings,
                         const Workers& workers) const {
  TF_RETURN_IF_ERROR(PartFromParentProcess());
  const std::lock_guard change(change_mutex_);
  const TouchedRows& rows = *rows_;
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
      if (header.removed == (part == 2) &&
          (header.base_row == kNoRow) == (part == 1))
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
  const auto base_row = [&rows](int64_t slot, int64_t* out) {
    *out = rows.header(slot).base_row;
  };
  const auto floats = [&](const char* part, int64_t offset, int64_t count) {
    return ForEachSlot<float>(
        name(part), kept, count, workers, [=, &rows](int64_t slot, float* out) {
          std::copy_n(rows.record(slot) + offset, count, out);
        });
  };
  TF_ASSIGN_OR_RETURN(const auto writer, NewBundleWriter(prefix));
  for (const TensorStream& part :
       {Listed(name("header"),
               DeltaHeader{counts_.steps, static_cast<int64_t>(options_.rule),
                           options_.initial}
                   .Numbers()),
        Listed<tstring>(name("base"), {base.path, base.relative_path, base.keys,
                                       base.values, base.identity}),
        Listed<tstring>(name("settings"), {tstring(settings)}),
        KeysInOrder(name("keys"), options_.key_dtype, rows, kept, workers),
        ForEachSlot<int64_t>(name("base_rows"), kept, {}, workers, base_row),
        floats("values", 0, options_.dim),
        floats("state", options_.dim, record_floats() - options_.dim),
        KeysInOrder(name("removed_keys"), options_.key_dtype, rows, removed,
                    workers),
        ForEachSlot<int64_t>(name("removed_rows"), removed, {}, workers,
                             base_row)})
    TF_RETURN_IF_ERROR(writer->Add(part));
  TF_RETURN_IF_ERROR(rows.CheckIntact());
  return writer->Commit();
}

Status MutableRows::RestoreInto(TouchedRows& rows, const DeltaParts& delta,
                                bool removals, Shard shard,
                                const Workers& workers) const {
  const Entry& stored = removals ? *delta.removed_keys : *delta.keys;
  const int64_t dim = options_.dim, state = record_floats() - dim,
                step = (2 << 20) / (record_floats() + 16) + 1;
  Scanner key_scan(stored, SelectAll(stored), step, CheckTime::kAtEnd),
      value_scan(*delta.values, SelectAll(*delta.values), step * dim,
                 CheckTime::kAtEnd),
      state_scan(*delta.state, SelectAll(*delta.state), step * state,
                 CheckTime::kAtEnd);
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
        TF_ASSIGN_OR_RETURN(
            const Touched touched,
            Touch(rows, own.keys(), /*read_base=*/false, workers));
        rows.Commit(touched.staged);
        for (size_t i = 0; i < touched.slots.size(); ++i) {
          TouchedRows::Header& header = rows.header(touched.slots[i]);
          float* record = rows.record(touched.slots[i]);
          if ((header.removed = removals)) {
            options_.initial.Fill(header.code, dim, record);
          } else {
            std::copy_n(values.data() + own.positions()[i] * dim, dim, record);
            std::copy_n(states.data() + own.positions()[i] * state, state,
                        record + dim);
          }
        }
        return OkStatus();
      });
}

Status MutableRows::Restore(absl::Span<const DeltaParts> deltas, Shard shard,
                            const Workers& workers) {
  const std::lock_guard change(change_mutex_);
  // The old rows stay until the new ones are whole, and so count towards the
  // limit.
  MemoryLimit limit = options_.limit;
  limit.bytes -= std::min(rows_->private_bytes(), limit.bytes / 2);
  auto rows = std::make_unique<TouchedRows>(record_floats(), limit);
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
    if (delta.header.rule != static_cast<int64_t>(options_.rule) ||
        delta.state->shape[1] != record_floats() - options_.dim)
      return refusal("another kind of optimizer");
    if (!(delta.header.initial == options_.initial))
      return refusal("another initializer or seed");
    for (const bool removals : {false, true})
      TF_RETURN_IF_ERROR(RestoreInto(*rows, delta, removals, shard, workers));
    steps = std::max(steps, delta.header.steps);
  }
  TF_RETURN_IF_ERROR(rows->CheckIntact());
  const std::lock_guard lock(rows_mutex_);
  std::swap(rows_, rows);
  counts_ = {counts_.base, 0, steps, counts_.version + 1};
  tombstones_ = 0;
  for (int64_t slot = 0; slot < rows_->size(); ++slot) {
    const TouchedRows::Header& header = rows_->header(slot);
    tombstones_ += header.removed;
    counts_.added += (header.base_row == kNoRow) - header.removed;
  }
  return OkStatus();
}

}  // namespace ckpt
