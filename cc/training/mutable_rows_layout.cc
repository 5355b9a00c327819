// Changes of a MutableRows that concern all of its records.
#include <numeric>

#include "absl/algorithm/container.h"
#include "cc/training/mutable_rows.h"
#include "tsl/platform/denormal.h"

namespace ckpt {
namespace {

std::map<int, int> AllAsTheyAre(const VectorColumns& columns) {
  std::map<int, int> sources;
  for (const auto& [id, column] : columns.by_id) sources[id] = id;
  return sources;
}

Status CheckColumnFits(const VectorColumns& columns, int id,
                       const VectorColumn& column) {
  if (id < 0) return InvalidArgument("a column's number cannot be negative");
  if (!column.base ||
      (columns.is_closed()
           ? !column.base->has_keys()
           : id == kValues || column.base == columns.values().base))
    return OkStatus();
  return InvalidArgument(Describe(column.base->entry()),
                         " cannot be the base of column ", id);
}

Status CheckSize(const VectorColumns& columns, int64_t dim) {
  if (columns.rows <= (int64_t{1} << 60) / dim) return OkStatus();
  return PastLimit("a table cannot have ", columns.rows, " rows");
}

}  // namespace

StatusOr<std::unique_ptr<MutableRows>> MutableRows::Open(
    TrainingOptions options, VectorColumn values, int64_t rows) {
  if (options.dim < 1 || options.dim > 1 << 24)
    return InvalidArgument("dim must lie between 1 and ", 1 << 24, ", not ",
                           options.dim);
  if (rows >= 0 && options.key_dtype != tensorflow::DT_INT64)
    return InvalidArgument("a table with a number of rows has int64 keys");
  std::unique_ptr<MutableRows> table(new MutableRows(options));
  table->state_.rows = std::make_unique<TouchedRows>(0, options.limit);
  TF_ASSIGN_OR_RETURN(
      table->state_,
      table->Rebuilt(table->state_, {rows, {{kValues, std::move(values)}}}, {},
                     Workers()));
  return table;
}

StatusOr<MutableRows::State> MutableRows::Rebuilt(
    const State& from, VectorColumns columns, const std::map<int, int>& sources,
    const Workers& workers) const {
  TF_RETURN_IF_ERROR(columns.Hold({}));
  TF_RETURN_IF_ERROR(CheckSize(columns, options_.dim));
  for (const auto& [id, column] : columns.by_id) {
    TF_RETURN_IF_ERROR(CheckColumnFits(columns, id, column));
    // What is saved later must name the base as it is now, whatever becomes of
    // its file.
    if (column.base && column.place >= 0)
      TF_RETURN_IF_ERROR(column.base->Describe(workers).status());
  }
  // The old records stay until the new ones are whole, and so count towards the
  // limit.
  MemoryLimit limit = options_.limit;
  limit.bytes -= std::min(state_.rows->private_bytes(), limit.bytes / 2);
  const int64_t dim = options_.dim, base = columns.is_closed()
                                               ? columns.rows
                                               : columns.values().stored_rows();
  State state{dim,
              nullptr,
              std::make_unique<TouchedRows>(columns.places * dim, limit),
              IdleSteps(),
              {base, 0, from.counts.steps}};
  state.columns = std::make_shared<const VectorColumns>(std::move(columns));

  std::vector<std::pair<int, int>> places;
  uint32_t old_bits = 0, new_bits = 0;
  for (const auto& [id, source] : sources) {
    const int before = from.columns->by_id.at(source).place,
              after = state.columns->by_id.at(id).place;
    if (before < 0) continue;
    places.emplace_back(before, after);
    old_bits |= 1 << before, new_bits |= 1 << after;
  }
  const bool keeps_removals = sources.count(kValues) > 0;
  std::vector<int64_t> kept;
  Elements buffer(options_.key_dtype);
  TF_RETURN_IF_ERROR(workers.Waiting(1).ForRanges(
      old_bits == 0 ? 0 : from.rows->size(), 1 << 16,
      [&](int64_t begin, int64_t end) -> Status {
        kept.clear();
        for (int64_t slot = begin; slot < end; ++slot) {
          const TouchedRows::Header& header = from.rows->header(slot);
          if ((header.changed & old_bits) != 0 &&
              (keeps_removals || !header.removed) &&
              (!state.columns->is_closed() ||
               IsRow(header.code, state.columns->rows)))
            kept.push_back(slot);
        }
        TF_ASSIGN_OR_RETURN(
            const Touched touched,
            Touch(state, from.rows->KeysOf(kept, buffer, options_.key_dtype),
                  new_bits, workers));
        Commit(state, touched);
        for (size_t i = 0; i < kept.size(); ++i) {
          const TouchedRows::Header& header = from.rows->header(kept[i]);
          for (const auto& [before, after] : places) {
            std::copy_n(from.vector(kept[i], before), dim,
                        state.vector(touched.slots[i], after));
            state.rows->header(touched.slots[i]).changed |=
                (header.changed >> before & 1) << after;
          }
          if (header.removed) MarkRemoved(state, touched.slots[i]);
        }
        return OkStatus();
      }));
  TF_RETURN_IF_ERROR(from.rows->CheckIntact());
  return state;
}

void MutableRows::Install(State state) {
  const std::lock_guard lock(rows_mutex_);
  state.counts.version = state_.counts.version + 1;
  // The parameter is freed after the lock.
  std::swap(state_, state);
}

Status MutableRows::Hold(absl::Span<const int> ids, const Workers& workers) {
  bool are_held = true;
  for (const int id : ids) {
    TF_ASSIGN_OR_RETURN(const VectorColumn* column, state_.columns->Find(id));
    are_held &= column->place >= 0;
  }
  if (are_held) return OkStatus();
  TF_RETURN_IF_ERROR(Settle(workers));
  VectorColumns columns = *state_.columns;
  TF_RETURN_IF_ERROR(columns.Hold(ids));
  TF_ASSIGN_OR_RETURN(State state,
                      Rebuilt(state_, columns, AllAsTheyAre(columns), workers));
  Install(std::move(state));
  return OkStatus();
}

Status MutableRows::Rearrange(const Rearrangement& changes,
                              const Workers& workers) {
  TF_RETURN_IF_ERROR(PartFromParentProcess());
  const std::lock_guard change(change_mutex_);
  TF_RETURN_IF_ERROR(Settle(workers));
  VectorColumns columns = *state_.columns;
  std::map<int, int> sources = AllAsTheyAre(columns);
  bool moves_records = false;
  const auto forget = [&](int id) {
    moves_records |=
        columns.by_id.count(id) > 0 && columns.by_id[id].place >= 0;
    columns.by_id.erase(id), sources.erase(id);
  };
  for (const int id : changes.dropped) {
    if (id == kValues) return InvalidArgument("a table cannot drop its values");
    forget(id);
  }
  for (const auto& [id, column] : changes.fresh) {
    TF_RETURN_IF_ERROR(CheckColumnFits(columns, id, column));
    forget(id), columns.by_id[id] = column;
  }
  for (const auto& [id, source] : changes.copied) {
    TF_ASSIGN_OR_RETURN(const VectorColumn* column,
                        state_.columns->Find(source));
    forget(id), columns.by_id[id] = *column, sources[id] = source;
    moves_records |= column->place >= 0;
  }
  if (changes.rows >= 0) {
    if (!columns.is_closed())
      return InvalidArgument(
          "a table that takes any key has no number of rows");
    moves_records |= std::exchange(columns.rows, changes.rows) > changes.rows;
  }
  if (moves_records || state_.rows->size() == 0 ||
      changes.fresh.count(kValues) > 0 || !changes.copied.empty()) {
    TF_ASSIGN_OR_RETURN(State state,
                        Rebuilt(state_, std::move(columns), sources, workers));
    if (changes.steps >= 0) state.counts.steps = changes.steps;
    Install(std::move(state));
    return OkStatus();
  }
  TF_RETURN_IF_ERROR(CheckSize(columns, options_.dim));
  const auto shared = std::make_shared<const VectorColumns>(std::move(columns));
  const std::lock_guard lock(rows_mutex_);
  state_.columns = shared;
  if (shared->is_closed()) state_.counts.base = shared->rows;
  if (changes.steps >= 0) state_.counts.steps = changes.steps;
  ++state_.counts.version;
  return OkStatus();
}

Status MutableRows::CopyFrom(MutableRows& source, absl::Span<const int> ids,
                             const Workers& workers) {
  if (&source == this || source.options_.key_dtype != options_.key_dtype ||
      source.options_.dim != options_.dim)
    return InvalidArgument(
        "a copy needs another table with the same keys and dim");
  TF_RETURN_IF_ERROR(source.PartFromParentProcess());
  const std::scoped_lock changes(change_mutex_, source.change_mutex_);
  TF_RETURN_IF_ERROR(source.Settle(workers));
  VectorColumns columns = *source.state_.columns;
  std::map<int, int> sources;
  for (auto& [id, column] : columns.by_id) {
    if (ids.empty() || absl::c_linear_search(ids, id)) {
      sources[id] = id;
    } else {
      column.place = -1;
    }
  }
  TF_ASSIGN_OR_RETURN(State state, Rebuilt(source.state_, std::move(columns),
                                           sources, workers));
  Install(std::move(state));
  return OkStatus();
}

// A scale cannot say where stored momentum has moved a row, so that gets a
// record.
Status MutableRows::TouchMovedRows(const Workers& workers) {
  const int64_t dim = options_.dim;
  const UntouchedRows moved(state_.columns, state_.idle, dim);
  if (moved.drive() == kNoColumn) return OkStatus();
  const UntouchedRows scaled(
      std::make_shared<const VectorColumns>(moved.Rescaled()), IdleSteps(),
      dim);
  const VectorColumn& drive = state_.columns->by_id.at(moved.drive());
  const uint32_t bits = SteppedVectors(state_).bits();
  std::vector<int64_t> ids, slots;
  std::vector<float> exact, rough;
  const auto keep_ids = [&](auto is_wanted) {
    size_t kept = 0;
    for (size_t i = 0; i < ids.size(); ++i) {
      if (is_wanted(i)) ids[kept++] = ids[i];
    }
    ids.resize(kept);
    return Keys{tensorflow::DT_INT64, ids.data(), static_cast<int64_t>(kept)};
  };
  return workers.Waiting(1).ForRanges(
      drive.initial == InitialRows()
          ? std::min(drive.stored_rows(), state_.columns->rows)
          : state_.columns->rows,
      (1 << 20) / dim + 1, [&](int64_t begin, int64_t end) -> Status {
        ids.resize(end - begin), slots.resize(end - begin);
        std::iota(ids.begin(), ids.end(), begin);
        exact.assign(ids.size() * dim, 1), rough.resize(exact.size());
        if (begin < drive.stored_rows())
          TF_RETURN_IF_ERROR(drive.base->floats().ReadRows(
              begin, std::min(end, drive.stored_rows()), exact.data(),
              workers));
        Keys keys = keep_ids(
            [&](size_t i) { return !IsZeroRow(&exact[i * dim], dim); });
        state_.rows->Find(keys, slots.data());
        keys = keep_ids([&](size_t i) { return slots[i] == kNoRow; });
        TF_RETURN_IF_ERROR(
            moved.Read(kValues, keys, ids, exact.data(), workers));
        TF_RETURN_IF_ERROR(
            scaled.Read(kValues, keys, ids, rough.data(), workers));
        keys = keep_ids([&](size_t i) {
          // A fused multiply and the product of two scales round differently.
          return !std::equal(&exact[i * dim], &exact[(i + 1) * dim],
                             &rough[i * dim], [](float a, float b) {
                               return std::abs(a - b) <= 1.2e-7f * std::abs(b);
                             });
        });
        TF_ASSIGN_OR_RETURN(const Touched touched,
                            Touch(state_, keys, /*unread=*/0, workers));
        const std::lock_guard lock(rows_mutex_);
        state_.rows->Commit(touched.staged);
        for (const int64_t slot : touched.slots)
          state_.rows->header(slot).changed = bits;
        return OkStatus();
      });
}

Status MutableRows::Settle(const Workers& workers) {
  if (state_.idle.empty()) return OkStatus();
  TF_RETURN_IF_ERROR(TouchMovedRows(workers));
  state_.rows->WillWrite();
  const SteppedVectors stepped(state_);
  // Look-ups get their turn between the stretches.
  TF_RETURN_IF_ERROR(workers.Waiting(1).ForRanges(
      state_.rows->size(), 1 << 14, [&](int64_t first, int64_t last) {
        const std::lock_guard lock(rows_mutex_);
        return workers.Unstoppable().ForRanges(
            last - first, 2048, [&](int64_t begin, int64_t end) {
              const tsl::port::ScopedFlushDenormal flush_subnormals;
              for (int64_t slot = first + begin; slot < first + end; ++slot)
                stepped.CatchUp(slot);
              return OkStatus();
            });
      }));
  auto columns = std::make_shared<const VectorColumns>(
      UntouchedRows(state_.columns, state_.idle, options_.dim).Rescaled());
  IdleSteps idle(state_.idle.optimizer(), state_.idle.now());
  const std::lock_guard lock(rows_mutex_);
  state_.columns = std::move(columns), state_.idle = std::move(idle);
  return state_.rows->CheckIntact();
}

}  // namespace ckpt
