// Keys that join a MutableRows, and leave it.
#include <numeric>

#include "absl/algorithm/container.h"
#include "absl/numeric/bits.h"
#include "cc/training/mutable_rows.h"
#include "cc/training/numbered_rows.h"

namespace ckpt {
namespace {

constexpr int64_t kKeysAtOnce = 1 << 16;

StatusOr<std::vector<Age>> AgesOf(const MutableRows& table, const Keys& keys,
                                  const Workers& workers) {
  std::vector<Age> ages(keys.size);
  TF_RETURN_IF_ERROR(table.Lookup(
      kAges, keys, reinterpret_cast<float*>(ages.data()), workers));
  return ages;
}

}  // namespace

void MutableRows::State::LeaveOutGone(absl::Span<int64_t> base_rows) const {
  if (gone_count == 0) return;
  for (int64_t& row : base_rows) {
    if (row >= 0 && gone[row / 64] >> row % 64 & 1) row = kNoRow;
  }
}

std::vector<int64_t> MutableRows::State::GoneRows() const {
  std::vector<int64_t> listed;
  for (size_t word = 0; word < gone.size(); ++word) {
    for (uint64_t bits = gone[word]; bits != 0; bits &= bits - 1)
      listed.push_back(64 * word + absl::countr_zero(bits));
  }
  return listed;
}

Status MutableRows::RemoveFrom(
    State& state, const Keys& keys, const Workers& workers,
    absl::FunctionRef<void(int64_t, bool)> gone) const {
  if (state.columns->is_closed())
    return keys.size == 0 ? OkStatus()
                          : InvalidArgument(
                                "a Keras weight has a row for "
                                "every id, so none can be removed");
  std::vector<int64_t> slots(keys.size), base_rows(keys.size);
  state.rows->Find(keys, slots.data());
  TF_RETURN_IF_ERROR(state.columns->Locate(keys, base_rows.data(), workers));
  state.rows->WillWrite();
  const std::lock_guard lock(rows_mutex_);
  if (absl::c_count(base_rows, kNoRow) < keys.size)
    state.gone.resize(state.counts.base / 64 + 1);
  for (int64_t i = 0; i < keys.size; ++i) {
    state.LeaveOutGone({&base_rows[i], 1});
    const int64_t row = base_rows[i];
    TouchedRows::Header* const header =
        slots[i] == kNoRow || state.rows->header(slots[i]).removed
            ? nullptr
            : &state.rows->header(slots[i]);
    if (row == kNoRow && header == nullptr) continue;
    gone(i, row != kNoRow || header->is_published);
    --state.counts.added;
    if (row != kNoRow)
      state.gone[row / 64] |= uint64_t{1} << row % 64, ++state.gone_count;
    if (header == nullptr) continue;
    header->removed = true, header->changed = 0, header->base_row = kNoRow;
    ++state.tombstones;
    for (const auto& [id, column] : state.columns->by_id) {
      if (column.place >= 0)
        column.initial.Fill(header->code, column.width,
                            state.vector(slots[i], column.place));
    }
  }
  ++state.counts.version;
  return state.rows->CheckIntact();
}

Status MutableRows::Dismiss(const Keys& keys, const Workers& workers) {
  TF_RETURN_IF_ERROR(
      RemoveFrom(state_, keys, workers, [&](int64_t i, bool was_marked) {
        if (was_marked && epoch_ > 1) removals_.Add(epoch_, keys, i);
      }));
  // Whoever has not asked for so long does better to start again.
  while (removals_.size() > state_.size() / 2 + kKeysAtOnce) {
    removals_known_after_ = removals_.earliest();
    removals_.DropEarliest();
  }
  if (state_.tombstones <= state_.rows->size() / 3 + 256) return OkStatus();
  // Without room for a copy, the keys are gone all the same.
  if (auto smaller = Rebuilt(state_, *state_.columns,
                             AllAsTheyAre(*state_.columns), workers);
      smaller.ok())
    Install(*std::move(smaller));
  return OkStatus();
}

Status MutableRows::Remove(const Keys& keys, const Workers& workers) {
  TF_RETURN_IF_ERROR(PartFromParentProcess());
  const std::lock_guard change(change_mutex_);
  return Dismiss(keys, workers);
}

Status MutableRows::Admit(const Keys& keys, bool* trains,
                          const Workers& workers) {
  TF_RETURN_IF_ERROR(PartFromParentProcess());
  const std::lock_guard change(change_mutex_);
  std::vector<int64_t> slots(keys.size), base_rows(keys.size), strangers;
  state_.rows->Find(keys, slots.data());
  TF_RETURN_IF_ERROR(state_.columns->Locate(keys, base_rows.data(), workers));
  state_.LeaveOutGone(absl::MakeSpan(base_rows));
  std::vector<uint64_t> codes;
  for (int64_t i = 0; i < keys.size; ++i) {
    trains[i] = base_rows[i] != kNoRow ||
                (slots[i] != kNoRow && !state_.rows->header(slots[i]).removed);
    if (!trains[i]) strangers.push_back(i), codes.push_back(keys.Code(i));
  }
  const std::vector<bool> joins =
      sightings_.Count(codes, options_.tenure.min_count,
                       std::max<int64_t>(200'000, state_.size() / 16));
  for (size_t n = 0; n < strangers.size(); ++n) trains[strangers[n]] = joins[n];
  sighting_bytes_ = sightings_.bytes();
  return OkStatus();
}

void MutableRows::NoteAges(const Keys& keys, const Touched& touched,
                           int64_t step) {
  const auto found = state_.columns->by_id.find(kAges);
  if (found == state_.columns->by_id.end()) return;
  const int place = found->second.place;
  for (int64_t i = 0; i < keys.size; ++i) {
    TouchedRows::Header& header = state_.rows->header(touched.slots[i]);
    Age& age = *reinterpret_cast<Age*>(state_.vector(touched.slots[i], place));
    if (header.changed >> place & 1 && age.step() == step) continue;
    age = Age::At(step), header.changed |= 1 << place;
    if (by_age_) by_age_->Add(step, keys, i);
  }
}

StatusOr<KeysByTime> MutableRows::KeysByAge(const Workers& workers) const {
  TF_ASSIGN_OR_RETURN(Changes changes, ListChanges());
  const NumberedRows all(*this, std::move(changes), {});
  KeysByTime by_age;
  Elements buffer(options_.key_dtype);
  TF_RETURN_IF_ERROR(workers.Waiting(1).ForRanges(
      all.rows(), kKeysAtOnce, [&](int64_t begin, int64_t end) -> Status {
        const std::vector<int64_t> held = all.HeldRows(begin, end);
        void* const elements = buffer.Resize(held.size());
        const Keys keys{options_.key_dtype, elements, int64_t(held.size())};
        TF_RETURN_IF_ERROR(all.KeysOf(held, elements, workers));
        TF_ASSIGN_OR_RETURN(const auto ages, AgesOf(*this, keys, workers));
        for (int64_t i = 0; i < keys.size; ++i)
          by_age.Add(ages[i].step(), keys, i);
        return OkStatus();
      }));
  return by_age;
}

Status MutableRows::Evict(const Workers& workers) {
  const Tenure& tenure = options_.tenure;
  if (!tenure.evicts()) return OkStatus();
  // After an error, the next call makes it again.
  std::optional<KeysByTime> by_age = std::exchange(by_age_, std::nullopt);
  if (!by_age || by_age->size() > 3 * state_.size() + kKeysAtOnce) {
    by_age.reset();
    TF_ASSIGN_OR_RETURN(by_age, KeysByAge(workers));
  }
  Elements buffer(options_.key_dtype);
  while (by_age->size() > 0) {
    const int64_t step = by_age->earliest();
    const bool is_idle = tenure.max_idle_steps >= 0 &&
                         state_.counts.steps - step >= tenure.max_idle_steps;
    const int64_t before = state_.size(),
                  count = is_idle               ? kKeysAtOnce
                          : tenure.capacity < 0 ? 0
                                                : before - tenure.capacity;
    if (count <= 0) break;
    const KeptKeys taken = by_age->Take(std::min(count, kKeysAtOnce));
    const Keys keys = taken.View(options_.key_dtype, buffer);
    TF_ASSIGN_OR_RETURN(const auto ages, AgesOf(*this, keys, workers));
    const KeyList due(keys, [&](int64_t i) { return ages[i].step() == step; });
    TF_RETURN_IF_ERROR(Dismiss(due.keys(), workers));
    evictions_ += before - state_.size();
  }
  by_age_ = std::move(by_age);
  return OkStatus();
}

}  // namespace ckpt
