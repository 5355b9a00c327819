#include "cc/training/mutable_rows.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/algorithm/container.h"
#include "cc/catalog/checksums.h"
#include "tsl/platform/denormal.h"

namespace ckpt {
namespace {

constexpr int64_t kRowsInTask = 2048, kRowsAhead = 12;

// Pairs of a slot and a position, in groups that share no slot. Each is left
// for its own task to sort.
struct SlotGroups {
  explicit SlotGroups(absl::Span<const int64_t> slots)
      : pairs(slots.size()),
        starts(absl::bit_ceil(slots.size() / 512 + 1) + 1) {
    const size_t mask = starts.size() - 2;
    for (const int64_t slot : slots) ++starts[(slot & mask) + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    std::vector<int64_t> next = starts;
    for (size_t i = 0; i < slots.size(); ++i)
      pairs[next[slots[i] & mask]++] = {slots[i], i};
  }

  std::vector<std::pair<int64_t, int64_t>> pairs;
  std::vector<int64_t> starts;
};

}  // namespace

MutableRows::SteppedVectors::SteppedVectors(const State& state)
    : state_(state), dim_(state.columns->values().width) {
  const auto& slots = state.idle.optimizer().slots;
  int64_t* start = starts_;
  for (const int id : {kValues, slots[0], slots[1], slots[2]}) {
    const int place = id == kNoColumn ? -1 : state.columns->by_id.at(id).place;
    *start++ = place < 0 ? -1 : state.columns->starts[place];
    if (place >= 0) bits_ |= 1 << place;
  }
}

uint32_t MutableRows::State::BitsOf(absl::Span<const int> ids) const {
  uint32_t bits = 0;
  for (const int id : ids) {
    if (const int place = columns->by_id.at(id).place; place >= 0)
      bits |= 1 << place;
  }
  return bits;
}

MutableRows::Counts MutableRows::counts() const {
  const std::shared_lock lock(rows_mutex_);
  return state_.counts;
}

MutableRows::Holdings MutableRows::holdings() const {
  const std::shared_lock lock(rows_mutex_);
  const SpillingMemory& memory = state_.rows->memory();
  return {state_.rows->size() - state_.tombstones + state_.gone_count,
          evictions_,
          memory.private_bytes() + sighting_bytes_ +
              8 * static_cast<int64_t>(state_.gone.size()),
          memory.spilled_bytes()};
}

std::shared_ptr<const VectorColumns> MutableRows::columns() const {
  const std::shared_lock lock(rows_mutex_);
  return state_.columns;
}

std::shared_ptr<const BaseRows> MutableRows::UnchangedBase() const {
  const std::shared_lock lock(rows_mutex_);
  const VectorColumn& values = state_.columns->values();
  const bool unchanged = (values.place < 0 || state_.rows->size() == 0) &&
                         state_.idle.empty() && values.scale == 1 &&
                         values.stored_rows() == state_.columns->rows;
  return unchanged ? values.base : nullptr;
}

Status MutableRows::PartFromParentProcess() const {
  if (const std::shared_lock lock(rows_mutex_); !state_.rows->IsInherited())
    return OkStatus();
  const std::lock_guard lock(rows_mutex_);
  return state_.rows->IsInherited() ? state_.rows->CopyInherited() : OkStatus();
}

Status MutableRows::Lookup(int id, const Keys& keys, float* out,
                           const Workers& workers, bool lenient,
                           int64_t* unknown_keys) const {
  TF_RETURN_IF_ERROR(PartFromParentProcess());
  std::vector<int64_t> base_rows(keys.size);
  const auto located = columns();
  for (int64_t i = 0; lenient && i < keys.size; ++i)
    base_rows[i] = IsRow(keys.Code(i), located->rows) ? keys.Code(i) : kSkipped;
  if (!lenient)
    TF_RETURN_IF_ERROR(located->Locate(keys, base_rows.data(), workers));

  std::shared_lock lock(rows_mutex_);
  if (state_.columns->values().base != located->values().base) {
    lock.unlock();
    return Lookup(id, keys, out, workers, lenient, unknown_keys);
  }
  TF_ASSIGN_OR_RETURN(const VectorColumn* column, state_.columns->Find(id));
  const int64_t dim = column->width;
  AdviseHugePages(out, keys.size * dim * sizeof(float));
  state_.LeaveOutGone(absl::MakeSpan(base_rows));
  const TouchedRows& rows = *state_.rows;
  const IdleSteps& idle = state_.idle;
  const SteppedVectors stepped(state_);
  const auto& slots = idle.optimizer().slots;
  const int slot_number = absl::c_find(slots, id) - slots.begin();
  const bool lags = !idle.empty() && (id == kValues || slot_number < 3);
  const auto catch_up = [&](int64_t slot, float* row) {
    const tsl::port::ScopedFlushDenormal flush_subnormals;
    const auto move_row = SupportedKernels()[0].move_row;
    const int64_t stamp = rows.header(slot).stamp;
    if (id != kValues)
      return move_row({float(idle.DecaySince(stamp, slot_number))}, dim,
                      nullptr, nullptr, row);
    const RowVectors held = stepped[slot];
    for (const IdleMove& move : idle.MovesSince(stamp))
      move_row(move, dim, idle.drive() < 0 ? nullptr : held.state[idle.drive()],
               idle.squares() < 0 ? nullptr : held.state[idle.squares()], row);
  };
  // A signal's handler, which a stop would run, might use this table.
  TF_RETURN_IF_ERROR(workers.Unstoppable().ForRanges(
      column->place < 0 ? 0 : keys.size, kRowsInTask,
      [&](int64_t begin, int64_t end) {
        int64_t found[kRowsInTask];
        rows.Find(keys.Part(begin, end), found);
        for (int64_t i = begin - kRowsAhead; i < end; ++i) {
          if (const int64_t later = i + kRowsAhead - begin;
              later < end - begin && found[later] != kNoRow) {
            PrefetchRow(state_.vector(found[later], column->place),
                        dim * sizeof(float));
            if (lags) __builtin_prefetch(&rows.header(found[later]).stamp);
          }
          if (i < begin || found[i - begin] == kNoRow ||
              (state_.tombstones > 0 && rows.header(found[i - begin]).removed))
            continue;
          PrefetchOutput(out + i * dim, dim * sizeof(float));
          std::memcpy(out + i * dim,
                      state_.vector(found[i - begin], column->place),
                      dim * sizeof(float));
          if (lags) catch_up(found[i - begin], out + i * dim);
          base_rows[i] = kSkipped;
        }
        return OkStatus();
      }));
  TF_RETURN_IF_ERROR(rows.CheckIntact());
  const UntouchedRows untouched(state_.columns, idle);
  lock.unlock();
  if (unknown_keys != nullptr) *unknown_keys = absl::c_count(base_rows, kNoRow);
  return untouched.Read(id, keys, base_rows, out, workers);
}

Status MutableRows::VisitTouchedKeys(
    absl::FunctionRef<Status(const Keys&)> visit) const {
  TF_RETURN_IF_ERROR(PartFromParentProcess());
  const std::shared_lock lock(rows_mutex_);
  std::vector<int64_t> slots(state_.rows->size());
  std::iota(slots.begin(), slots.end(), 0);
  Elements buffer(options_.key_dtype);
  TF_RETURN_IF_ERROR(
      visit(state_.rows->KeysOf(slots, buffer, options_.key_dtype)));
  return state_.rows->CheckIntact();
}

std::shared_ptr<const Overlay> MutableRows::Changes::overlay() const {
  const auto& base = columns->values().base;
  const auto below = base ? OverlayOf(base->entry()) : nullptr;
  if (!below || std::isnan(scale)) return nullptr;
  return std::make_shared<Overlay>(below->Under(
      columns->is_closed() ? columns->rows : INT64_MAX, {}, touched, scale));
}

StatusOr<MutableRows::Changes> MutableRows::ListChanges() const {
  TF_RETURN_IF_ERROR(PartFromParentProcess());
  std::shared_lock lock(rows_mutex_);
  const UntouchedRows untouched(state_.columns, state_.idle);
  Changes changes{state_.columns,
                  untouched.drive() == kNoColumn
                      ? untouched.Rescaled().values().scale
                      : NAN,
                  {},
                  {},
                  Column(options_.key_dtype)};
  std::vector<int64_t> added;
  for (int64_t slot = 0; slot < state_.rows->size(); ++slot) {
    const TouchedRows::Header& header = state_.rows->header(slot);
    if (header.base_row != kNoRow) {
      changes.touched.push_back(header.base_row);
    } else if (!header.removed) {
      added.push_back(slot);
    }
  }
  changes.removed = state_.GoneRows();
  Elements buffer(options_.key_dtype);
  TF_RETURN_IF_ERROR(changes.added.Append(
      state_.rows->KeysOf(added, buffer, options_.key_dtype).data,
      added.size()));
  TF_RETURN_IF_ERROR(state_.rows->CheckIntact());
  lock.unlock();
  absl::c_copy(changes.removed, std::back_inserter(changes.touched));
  absl::c_sort(changes.touched);
  return changes;
}

StatusOr<MutableRows::Touched> MutableRows::Touch(
    State& state, const Keys& keys, uint32_t unread,
    const Workers& workers) const {
  TouchedRows& rows = *state.rows;
  Touched touched{std::vector<int64_t>(keys.size)};
  TF_RETURN_IF_ERROR(rows.CheckIntact());
  rows.WillWrite();
  TF_RETURN_IF_ERROR(workers.ForRanges(
      keys.size, kRowsInTask, [&](int64_t begin, int64_t end) {
        rows.Find(keys.Part(begin, end), &touched.slots[begin]);
        return OkStatus();
      }));
  {
    const std::lock_guard lock(rows_mutex_);
    TF_ASSIGN_OR_RETURN(touched.staged,
                        rows.Stage(keys, touched.slots.data(), workers));
  }
  if (touched.staged == 0) return touched;

  std::vector<int64_t> fresh(touched.staged), base_rows(touched.staged);
  std::iota(fresh.begin(), fresh.end(), rows.size());
  Elements buffer(keys.dtype);
  const Keys added = rows.KeysOf(fresh, buffer, keys.dtype);
  TF_RETURN_IF_ERROR(state.columns->Locate(added, base_rows.data(), workers));
  state.LeaveOutGone(absl::MakeSpan(base_rows));
  const UntouchedRows untouched(state.columns, state.idle);
  // Each task's rows pass through the CPU's cache on their way to the records.
  const int64_t dim = std::max<int64_t>(options_.dim, 2),
                grain = std::max<int64_t>((64 << 10) / dim, 64);
  for (const auto& [id, column] : state.columns->by_id) {
    if (column.place >= 0 && column.base && !(unread >> column.place & 1))
      TF_RETURN_IF_ERROR(CheckBeforeServing(column.base->entry(), workers));
  }
  TF_RETURN_IF_ERROR(workers.ForShrinkingRanges(
      added.size, grain, [&](int64_t begin, int64_t end) -> Status {
        const std::unique_ptr<float[]> vectors(new float[grain * dim]);
        for (; begin < end; begin += grain) {
          const Keys part = added.Part(begin, std::min(begin + grain, end));
          for (const auto& [id, column] : state.columns->by_id) {
            if (column.place < 0 || unread >> column.place & 1) continue;
            TF_RETURN_IF_ERROR(
                untouched.Read(id, part, {&base_rows[begin], size_t(part.size)},
                               vectors.get(), Workers()));
            for (int64_t i = 0; i < part.size; ++i)
              std::copy_n(&vectors[i * column.width], column.width,
                          state.vector(fresh[begin + i], column.place));
          }
          for (int64_t i = begin; i < begin + part.size; ++i) {
            TouchedRows::Header& header = rows.header(fresh[i]);
            header.base_row = base_rows[i], header.stamp = state.idle.now();
          }
        }
        return OkStatus();
      }));
  return touched;
}

void MutableRows::Commit(State& state, const Touched& touched) {
  TouchedRows& rows = *state.rows;
  for (int64_t n = 0; n < touched.staged; ++n)
    state.counts.added += rows.header(rows.size() + n).base_row == kNoRow;
  rows.Commit(touched.staged);
  for (size_t i = 0; state.tombstones > 0 && i < touched.slots.size(); ++i) {
    if (TouchedRows::Header& header = rows.header(touched.slots[i]);
        header.removed)
      header.removed = false, --state.tombstones, ++state.counts.added;
  }
  ++state.counts.version;
}

Status MutableRows::Apply(const Optimizer& optimizer, const Keys& keys,
                          const Gradients& gradients, float learning_rate,
                          int64_t iterations, const Workers& workers,
                          const VectorKernels& kernels) {
  for (int64_t i = 0; gradients.picks != nullptr && i < keys.size; ++i) {
    if (!IsRow(gradients.picks[i], gradients.row_count))
      return InvalidArgument("there is no gradient number ",
                             gradients.picks[i]);
  }
  const UpdateStep step = optimizer.StepAt(learning_rate, iterations);
  if (step.loss >= 1)
    return InvalidArgument(
        "weight_decay times the learning rate must be below 1, not ",
        step.loss);
  std::vector<int> stepped_columns = {kValues};
  for (int slot = 0; slot < 3; ++slot) {
    if (slot < optimizer.NeededSlots() || optimizer.slots[slot] != kNoColumn)
      stepped_columns.push_back(optimizer.slots[slot]);
  }
  TF_RETURN_IF_ERROR(PartFromParentProcess());
  const std::lock_guard change(change_mutex_);
  if (!optimizer.lazy && !state_.columns->is_closed())
    return InvalidArgument("a table that takes any key trains only lazily");
  TF_RETURN_IF_ERROR(Hold(stepped_columns, workers));
  for (size_t n = 1; n < stepped_columns.size(); ++n) {
    if (state_.columns->by_id.at(stepped_columns[n]).width !=
        (optimizer.rule == UpdateRule::kRowwiseAdagrad ? 1 : options_.dim))
      return InvalidArgument("column ", stepped_columns[n],
                             " has another width than the rule's state");
  }
  if (!(optimizer == state_.idle.optimizer())) {
    TF_RETURN_IF_ERROR(Settle(workers));
    const std::lock_guard lock(rows_mutex_);
    state_.idle = IdleSteps(optimizer, state_.idle.now());
  }
  TF_ASSIGN_OR_RETURN(const Touched touched,
                      Touch(state_, keys, /*unread=*/0, workers));
  SlotGroups groups(touched.slots);
  const SteppedVectors stepped(state_);
  TouchedRows& rows = *state_.rows;
  const int64_t dim = options_.dim, floats = state_.columns->starts.back(),
                tasks = groups.starts.size() - 1;
  const std::unique_ptr<float[]> sums(new float[tasks * (dim + 16)]);
  const auto gradient_of = [&](int64_t i) {
    return gradients.rows +
           (gradients.picks != nullptr ? gradients.picks[i] : i) * dim;
  };

  std::unique_lock lock(rows_mutex_);
  // Nothing may fail from here on, so all room is allocated by now.
  state_.idle.Reserve();
  Commit(state_, touched);
  ++state_.counts.steps;
  const int64_t next_stamp = state_.idle.now() + state_.idle.moves_rows();
  const Status done = workers.Unstoppable().ForEach(tasks, [&](int64_t task) {
    // As in TensorFlow's own kernels. A state that decays would otherwise be
    // slow.
    const tsl::port::ScopedFlushDenormal flush_subnormals;
    auto *const first = groups.pairs.data() + groups.starts[task],
                *const last = groups.pairs.data() + groups.starts[task + 1];
    std::sort(first, last);
    float* const sum = &sums[task * (dim + 16)];
    for (const auto* at = first; at < last; ++at) {
      if (at + kRowsAhead < last) {
        PrefetchRow(rows.record(at[kRowsAhead].first), floats * sizeof(float));
        PrefetchRow(gradient_of(at[kRowsAhead].second), dim * sizeof(float));
        PrefetchRow(&rows.header(at[kRowsAhead].first),
                    sizeof(TouchedRows::Header));
      }
      const bool starts = at == first || at[-1].first != at->first,
                 ends = at + 1 == last || at[1].first != at->first;
      const float *gradient = gradient_of(at->second),
                  share = gradients.shares != nullptr
                              ? gradients.shares[at->second]
                              : 1;
      if (!starts || !ends || share != 1) {
        if (starts) std::fill_n(sum, dim, 0);
        const int64_t address =
            reinterpret_cast<intptr_t>(std::exchange(gradient, sum));
        kernels.add_rows({RowCoding::kFloat32, dim, {&address}, &share, 1},
                         sum);
      }
      if (!ends) continue;
      stepped.CatchUp(at->first, kernels);
      kernels.update_row(step, dim, gradient, stepped[at->first]);
      TouchedRows::Header& header = rows.header(at->first);
      header.stamp = next_stamp, header.changed |= stepped.bits();
      header.epoch = epoch_;
    }
    return OkStatus();
  });
  state_.idle.Add(step);
  NoteAges(keys, touched, state_.counts.steps);
  TF_RETURN_IF_ERROR(done.ok() ? rows.CheckIntact() : done);
  lock.unlock();
  return Evict(workers);
}

Status MutableRows::Assign(int column, const Keys& keys, const float* rows,
                           const Workers& workers, StepPart part) {
  TF_RETURN_IF_ERROR(PartFromParentProcess());
  const std::lock_guard change(change_mutex_);
  TF_RETURN_IF_ERROR(Hold({column}, workers));
  const uint32_t bit = state_.BitsOf({column});
  const int place = state_.columns->by_id.at(column).place;
  const int64_t width = state_.columns->by_id.at(column).width;
  TF_ASSIGN_OR_RETURN(const Touched touched, Touch(state_, keys, bit, workers));
  const SteppedVectors stepped(state_);
  std::unique_lock lock(rows_mutex_);
  Commit(state_, touched);
  const tsl::port::ScopedFlushDenormal flush_subnormals;
  for (int64_t i = 0; i < keys.size; ++i) {
    if (i + kRowsAhead < keys.size) {
      PrefetchRow(state_.vector(touched.slots[i + kRowsAhead], place),
                  width * sizeof(float));
      PrefetchRow(&state_.rows->header(touched.slots[i + kRowsAhead]),
                  sizeof(TouchedRows::Header));
    }
    stepped.CatchUp(touched.slots[i]);
    std::copy_n(rows + i * width, width,
                state_.vector(touched.slots[i], place));
    TouchedRows::Header& header = state_.rows->header(touched.slots[i]);
    header.changed |= bit, header.epoch = epoch_;
  }
  if (column == kValues)
    NoteAges(keys, touched, state_.counts.steps + (part != StepPart::kNone));
  state_.counts.steps += part == StepPart::kEnd;
  TF_RETURN_IF_ERROR(state_.rows->CheckIntact());
  lock.unlock();
  return part == StepPart::kWithin ? OkStatus() : Evict(workers);
}

}  // namespace ckpt
