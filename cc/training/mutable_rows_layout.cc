// Changes of a MutableRows that concern all of its records.
#include <numeric>

#include "absl/algorithm/container.h"
#include "cc/checkpoint/delta_rows.h"
#include "cc/training/mutable_rows.h"
#include "tsl/platform/denormal.h"

namespace ckpt {
namespace {

Status CheckColumnFits(const VectorColumns& columns, int id,
                       const VectorColumn& column) {
  if (id < 0) return InvalidArgument("a column's number cannot be negative");
  const int64_t dim = columns.values().width;
  if (id == kAges ? column.width != 2 || columns.is_closed()
                  : column.width < 1 || column.width > dim)
    return InvalidArgument("column ", id, " cannot have ", column.width,
                           " values in a row");
  if (!column.base ||
      (column.base->floats().width() == column.width &&
       (columns.is_closed()
            ? !column.base->has_keys()
            : column.stored_rows() == columns.values().stored_rows())))
    return OkStatus();
  return InvalidArgument(Describe(column.base->entry()),
                         " cannot be the base of column ", id);
}

// A fused multiply and the product of two scales round differently.
bool OnlyShrank(const float* now, const float* before, float shrink,
                int64_t dim) {
  int moved = 0;
  for (int64_t i = 0; i < dim; ++i)
    moved |= !(std::abs(now[i] - shrink * before[i]) <=
               1.2e-7f * std::abs(before[i]));
  return !moved;
}

// For a column that lies on deltas over zeros, the rows that those list.
// Otherwise null.
StatusOr<const RowSet*> OnlyRowsWithValues(const VectorColumn& column,
                                           const Workers& workers) {
  if (!column.base || !(column.initial == InitialRows())) return nullptr;
  TF_ASSIGN_OR_RETURN(const RowPlaces* places,
                      PlacesOf(column.base->entry(), workers));
  return places != nullptr && (places->kept == 0 || places->scale == 0) &&
                 places->SoleInitial() == InitialRows()
             ? &places->listed
             : nullptr;
}

// No mark from before tells how it has changed.
VectorColumn Anew(VectorColumn column) {
  column.lineage = NewLineage();
  return column;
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
  const Tenure& tenure = options.tenure;
  if (tenure.min_count < 1 || tenure.max_idle_steps == 0)
    return InvalidArgument("min_count and max_idle_steps must be at least 1");
  values.width = options.dim;
  VectorColumns columns{rows, {{kValues, std::move(values)}}};
  if (tenure.evicts()) columns.by_id[kAges].width = 2;
  std::unique_ptr<MutableRows> table(new MutableRows(options));
  table->state_.rows = std::make_unique<TouchedRows>(0, options.limit);
  TF_ASSIGN_OR_RETURN(
      table->state_,
      table->Rebuilt(table->state_, std::move(columns), {}, Workers()));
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
  limit.bytes -=
      std::min(state_.rows->memory().private_bytes(), limit.bytes / 2);
  const int64_t base =
      columns.is_closed() ? columns.rows : columns.values().stored_rows();
  State state{nullptr,
              std::make_unique<TouchedRows>(columns.starts.back(), limit),
              IdleSteps(),
              {base, 0, from.counts.steps}};
  state.columns = std::make_shared<const VectorColumns>(std::move(columns));
  if (sources.count(kValues) > 0 && from.counts.base == base) {
    state.gone = from.gone;
    state.counts.added = -(state.gone_count = from.gone_count);
  }

  std::vector<std::tuple<int, int, int64_t>> places;
  uint32_t old_bits = 0, new_bits = 0;
  for (const auto& [id, source] : sources) {
    const VectorColumn& column = state.columns->by_id.at(id);
    const int before = from.columns->by_id.at(source).place;
    if (before < 0) continue;
    places.emplace_back(before, column.place, column.width);
    old_bits |= 1 << before, new_bits |= 1 << column.place;
  }
  std::vector<int64_t> kept;
  Elements buffer(options_.key_dtype);
  TF_RETURN_IF_ERROR(workers.Waiting(1).ForRanges(
      old_bits == 0 ? 0 : from.rows->size(), 1 << 16,
      [&](int64_t begin, int64_t end) -> Status {
        kept.clear();
        for (int64_t slot = begin; slot < end; ++slot) {
          const TouchedRows::Header& header = from.rows->header(slot);
          if ((header.changed & old_bits) != 0 &&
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
          TouchedRows::Header& copy = state.rows->header(touched.slots[i]);
          copy.epoch = header.epoch, copy.is_published = header.is_published;
          for (const auto& [before, after, width] : places) {
            std::copy_n(from.vector(kept[i], before), width,
                        state.vector(touched.slots[i], after));
            copy.changed |= (header.changed >> before & 1) << after;
          }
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

Status MutableRows::Hold(std::vector<int> ids, const Workers& workers) {
  if (absl::c_linear_search(ids, kValues) && state_.columns->by_id.count(kAges))
    ids.push_back(kAges);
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
    if (id == kValues || id == kAges)
      return InvalidArgument("a table cannot drop its values or their ages");
    forget(id);
  }
  if (changes.fresh.count(kValues) > 0 && !columns.is_closed()) {
    for (auto& [id, column] : columns.by_id) {
      if (column.base) column.base = nullptr, column.lineage = NewLineage();
    }
  }
  for (auto [id, column] : changes.fresh) {
    if (id == kValues || column.width == 0) column.width = options_.dim;
    forget(id), columns.by_id[id] = Anew(column);
    TF_RETURN_IF_ERROR(CheckColumnFits(columns, id, column));
  }
  for (const auto& [id, source] : changes.copied) {
    TF_ASSIGN_OR_RETURN(const VectorColumn* column,
                        state_.columns->Find(source));
    if (id == kValues &&
        (column->width != options_.dim ||
         (column->base != columns.values().base && !columns.is_closed())))
      return InvalidArgument("column ", source, " cannot become the values");
    forget(id), columns.by_id[id] = Anew(*column), sources[id] = source;
    moves_records |= column->place >= 0;
  }
  if (changes.rows >= 0) {
    if (!columns.is_closed())
      return InvalidArgument(
          "a table that takes any key has no number of rows");
    if (std::exchange(columns.rows, changes.rows) > changes.rows) {
      moves_records = true;
      for (auto& [id, column] : columns.by_id) column = Anew(column);
    }
  }
  if (changes.sightings) (sightings_ = {}).Add(*changes.sightings);
  by_age_.reset();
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
  if (options_.tenure.evicts()) columns.by_id[kAges].width = 2;
  std::map<int, int> sources;
  for (auto& [id, column] : columns.by_id) {
    column = Anew(column);
    if (ids.empty() || absl::c_linear_search(ids, id == kAges ? kValues : id)) {
      if (source.state_.columns->by_id.count(id) > 0) sources[id] = id;
    } else {
      column.place = -1;
    }
  }
  TF_ASSIGN_OR_RETURN(State state, Rebuilt(source.state_, std::move(columns),
                                           sources, workers));
  sightings_ = source.sightings_, by_age_.reset();
  Install(std::move(state));
  return OkStatus();
}

// A scale cannot say where stored momentum has moved a row, so that gets a
// record.
Status MutableRows::TouchMovedRows(const Workers& workers) {
  const int64_t dim = options_.dim;
  const UntouchedRows moved(state_.columns, state_.idle);
  if (moved.drive() == kNoColumn) return OkStatus();
  const UntouchedRows scaled(
      std::make_shared<const VectorColumns>(moved.Rescaled()), IdleSteps());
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
  TF_ASSIGN_OR_RETURN(const RowSet* listed, OnlyRowsWithValues(drive, workers));
  const int64_t count =
      listed != nullptr ? listed->Find(state_.columns->rows).below
      : drive.initial == InitialRows()
          ? std::min(drive.stored_rows(), state_.columns->rows)
          : state_.columns->rows;
  return workers.Waiting(1).ForRanges(
      count, (1 << 20) / dim + 1, [&](int64_t begin, int64_t end) -> Status {
        ids.resize(end - begin), slots.resize(end - begin);
        std::iota(ids.begin(), ids.end(), begin);
        exact.assign(ids.size() * dim, 1), rough.resize(exact.size());
        if (listed != nullptr) {
          std::copy_n(&listed->rows()[begin], ids.size(), ids.begin());
        } else if (begin < drive.stored_rows()) {
          TF_RETURN_IF_ERROR(drive.base->floats().ReadRows(
              begin, std::min(end, drive.stored_rows()), exact.data(),
              workers));
        }
        Keys keys = keep_ids(
            [&](size_t i) { return !IsZeroRow(&exact[i * dim], dim); });
        state_.rows->Find(keys, slots.data());
        keys = keep_ids([&](size_t i) { return slots[i] == kNoRow; });
        TF_RETURN_IF_ERROR(
            moved.Read(kValues, keys, ids, exact.data(), workers));
        TF_RETURN_IF_ERROR(
            scaled.Read(kValues, keys, ids, rough.data(), workers));
        keys = keep_ids([&](size_t i) {
          return !OnlyShrank(&exact[i * dim], &rough[i * dim], 1, dim);
        });
        TF_ASSIGN_OR_RETURN(const Touched touched,
                            Touch(state_, keys, /*unread=*/0, workers));
        const std::lock_guard lock(rows_mutex_);
        state_.rows->Commit(touched.staged);
        for (const int64_t slot : touched.slots) {
          TouchedRows::Header& header = state_.rows->header(slot);
          header.changed = bits, header.epoch = epoch_;
        }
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
              const int64_t dim = options_.dim;
              std::vector<float> before(dim);
              for (int64_t slot = first + begin; slot < first + end; ++slot) {
                TouchedRows::Header& header = state_.rows->header(slot);
                if (header.epoch == epoch_ || state_.idle.drive() < 0) {
                  stepped.CatchUp(slot);
                  continue;
                }
                // Momentum from an earlier epoch is a change in this one.
                const float shrink = state_.idle.ShrinkSince(header.stamp);
                std::copy_n(stepped[slot].values, dim, before.data());
                stepped.CatchUp(slot);
                if (!OnlyShrank(stepped[slot].values, before.data(), shrink,
                                dim))
                  header.epoch = epoch_;
              }
              return OkStatus();
            });
      }));
  auto columns = std::make_shared<const VectorColumns>(
      UntouchedRows(state_.columns, state_.idle).Rescaled());
  IdleSteps idle(state_.idle.optimizer(), state_.idle.now());
  const std::lock_guard lock(rows_mutex_);
  state_.columns = std::move(columns), state_.idle = std::move(idle);
  return state_.rows->CheckIntact();
}

}  // namespace ckpt
