#include "cc/training/mutable_rows.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cc/base/cast.h"
#include "cc/read/stored_rows.h"
#include "cc/table/packed_index.h"
#include "tensorflow/core/framework/types.h"
#include "tsl/platform/denormal.h"

namespace ckpt {
namespace {

constexpr int64_t kKeysInTask = 2048, kRowsAhead = 12;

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

StatusOr<std::unique_ptr<MutableRows>> MutableRows::Open(
    TrainingOptions options, const CheckpointPtr& base, std::string_view keys,
    std::string_view values, const Workers& workers) {
  if (options.dim < 1 || options.dim > 1 << 24)
    return InvalidArgument("dim must lie between 1 and ", 1 << 24, ", not ",
                           options.dim);
  std::unique_ptr<MutableRows> table(new MutableRows(options));
  table->rows_ =
      std::make_unique<TouchedRows>(table->record_floats(), options.limit);
  if (!base) return table;
  table->opened_ = {base, std::string(keys), std::string(values)};
  TF_ASSIGN_OR_RETURN(const Entry* entry, base->Find(values));
  TF_RETURN_IF_ERROR(CheckHasRows(*entry));
  if (!IsNumber(entry->dtype) || tensorflow::DataTypeIsComplex(entry->dtype) ||
      entry->shape != Dims{entry->shape[0], options.dim})
    return InvalidArgument("a base must be a matrix of real numbers with ",
                           options.dim, " columns, but ", Describe(*entry),
                           " is ", DtypeName(entry->dtype),
                           ShapeText(entry->shape));
  TF_ASSIGN_OR_RETURN(table->base_index_,
                      OpenKeyIndex(base, keys, entry->shape[0], workers));
  if (const DataType dtype = table->base_index_->keys().dtype;
      dtype != options.key_dtype)
    return InvalidArgument("the base has ", DtypeName(dtype), " keys, not ",
                           DtypeName(options.key_dtype));
  table->stored_base_ = std::make_unique<StoredRows>(*entry, base);
  if (entry->dtype != tensorflow::DT_FLOAT)
    table->cast_base_ = CastRows(*table->stored_base_, tensorflow::DT_FLOAT);
  table->base_ =
      (table->cast_base_ ? table->cast_base_ : table->stored_base_).get();
  table->counts_.base = entry->shape[0];
  return table;
}

MutableRows::Counts MutableRows::counts() const {
  const std::shared_lock lock(rows_mutex_);
  return counts_;
}

Status MutableRows::PartFromParentProcess() const {
  if (const std::shared_lock lock(rows_mutex_); !rows_->IsInherited())
    return OkStatus();
  const std::lock_guard lock(rows_mutex_);
  return rows_->IsInherited() ? rows_->CopyInherited() : OkStatus();
}

Status MutableRows::FindInBase(const Keys& keys, int64_t* rows,
                               const Workers& workers) const {
  if (base_ == nullptr) {
    std::fill_n(rows, keys.size, kNoRow);
    return OkStatus();
  }
  return base_index_->storage().Read(workers, [&] {
    return workers.ForRanges(
        keys.size, base_index_->is_plain() ? kKeysInTask : 32 * kKeysInTask,
        [&](int64_t begin, int64_t end) {
          base_index_->Find(keys.Part(begin, end).data, end - begin,
                            rows + begin);
          return OkStatus();
        });
  });
}

Status MutableRows::Lookup(const Keys& keys, float* out,
                           const Workers& workers) const {
  TF_RETURN_IF_ERROR(PartFromParentProcess());
  const int64_t dim = options_.dim;
  std::vector<int64_t> base_rows(keys.size);
  AdviseHugePages(out, keys.size * dim * sizeof(float));
  TF_RETURN_IF_ERROR(FindInBase(keys, base_rows.data(), workers));
  std::atomic<bool> needs_base{false};
  {
    const std::shared_lock lock(rows_mutex_);
    // A signal's handler, which a stop would run, might use this table.
    TF_RETURN_IF_ERROR(workers.Unstoppable().ForRanges(
        keys.size, kKeysInTask, [&](int64_t begin, int64_t end) {
          const tsl::port::ScopedDontFlushDenormal keep_subnormals;
          int64_t slots[kKeysInTask];
          rows_->Find(keys.Part(begin, end), slots);
          bool in_base = false;
          for (int64_t i = begin - kRowsAhead; i < end; ++i) {
            if (const int64_t later = i + kRowsAhead;
                later < end && slots[later - begin] != kNoRow)
              PrefetchRow(rows_->record(slots[later - begin]),
                          dim * sizeof(float));
            if (i < begin) continue;
            // A record that is marked as removed holds its initial row.
            if (slots[i - begin] != kNoRow) {
              PrefetchOutput(out + i * dim, dim * sizeof(float));
              std::memcpy(out + i * dim, rows_->record(slots[i - begin]),
                          dim * sizeof(float));
              base_rows[i] = kNoRow;
            } else if (base_rows[i] == kNoRow) {
              options_.initial.Fill(keys.Code(i), dim, out + i * dim);
            }
            in_base |= base_rows[i] != kNoRow;
          }
          if (in_base) needs_base = true;
          return OkStatus();
        }));
    TF_RETURN_IF_ERROR(rows_->CheckIntact());
  }
  return needs_base ? base_->Gather(base_rows, out, workers) : OkStatus();
}

void MutableRows::ResetState(float* record) const {
  std::fill(
      record + options_.dim, record + record_floats(),
      options_.rule == UpdateRule::kAdagrad ? options_.initial_accumulator : 0);
}

StatusOr<MutableRows::Touched> MutableRows::Touch(
    TouchedRows& rows, const Keys& keys, bool read_base,
    const Workers& workers) const {
  Touched touched{std::vector<int64_t>(keys.size)};
  TF_RETURN_IF_ERROR(rows.CheckIntact());
  rows.WillWrite();
  TF_RETURN_IF_ERROR(workers.ForRanges(
      keys.size, kKeysInTask, [&](int64_t begin, int64_t end) {
        rows.Find(keys.Part(begin, end), &touched.slots[begin]);
        return OkStatus();
      }));
  std::vector<int64_t> firsts;
  {
    const std::lock_guard lock(rows_mutex_);
    TF_ASSIGN_OR_RETURN(firsts,
                        rows.Stage(keys, touched.slots.data(), workers));
  }
  if ((touched.staged = firsts.size()) == 0) return touched;

  std::vector<int64_t> base_rows(keys.size);
  TF_RETURN_IF_ERROR(FindInBase(keys, base_rows.data(), workers));
  for (size_t n = 0; n < firsts.size(); ++n)
    base_rows[n] = base_rows[firsts[n]];
  const int64_t dim = options_.dim,
                step = std::min<int64_t>((4 << 20) / dim + 1, touched.staged);
  const std::unique_ptr<float[]> values(
      new float[read_base && base_ != nullptr ? step * dim : 0]);
  for (int64_t first = 0; first < touched.staged; first += step) {
    const int64_t count = std::min(step, touched.staged - first);
    if (read_base && base_ != nullptr)
      TF_RETURN_IF_ERROR(base_->Gather({&base_rows[first], size_t(count)},
                                       values.get(), workers));
    TF_RETURN_IF_ERROR(workers.ForRanges(
        count, 2 * kKeysInTask, [&](int64_t begin, int64_t end) {
          const tsl::port::ScopedDontFlushDenormal keep_subnormals;
          for (int64_t i = begin; i < end; ++i) {
            TouchedRows::Header& header = rows.header(rows.size() + first + i);
            float* record = rows.record(rows.size() + first + i);
            header.base_row = base_rows[first + i];
            ResetState(record);
            if (read_base && header.base_row != kNoRow)
              std::copy_n(&values[i * dim], dim, record);
            if (read_base && header.base_row == kNoRow)
              options_.initial.Fill(header.code, dim, record);
          }
          return OkStatus();
        }));
  }
  return touched;
}

void MutableRows::Commit(const Touched& touched) {
  for (int64_t n = 0; n < touched.staged; ++n)
    counts_.added += rows_->header(rows_->size() + n).base_row == kNoRow;
  rows_->Commit(touched.staged);
  for (size_t i = 0; tombstones_ > 0 && i < touched.slots.size(); ++i) {
    if (TouchedRows::Header& header = rows_->header(touched.slots[i]);
        header.removed)
      header.removed = false, --tombstones_, ++counts_.added;
  }
  ++counts_.version;
}

Status MutableRows::Apply(const Keys& keys, const Gradients& gradients,
                          float learning_rate, const Workers& workers,
                          const VectorKernels& kernels) {
  for (int64_t i = 0; gradients.picks != nullptr && i < keys.size; ++i) {
    if (!IsRow(gradients.picks[i], gradients.row_count))
      return InvalidArgument("there is no gradient number ",
                             gradients.picks[i]);
  }
  TF_RETURN_IF_ERROR(PartFromParentProcess());
  const std::lock_guard change(change_mutex_);
  TF_ASSIGN_OR_RETURN(const Touched touched,
                      Touch(*rows_, keys, /*read_base=*/true, workers));
  UpdateStep step{options_.rule,         learning_rate,
                  options_.momentum,     options_.first_decay,
                  options_.second_decay, options_.epsilon};
  if (const float number = counts_.steps + 1;
      step.rule == UpdateRule::kAdam || step.rule == UpdateRule::kAmsgrad)
    step.learning_rate *= std::sqrt(1 - std::pow(options_.beta_2, number)) /
                          (1 - std::pow(options_.beta_1, number));
  SlotGroups groups(touched.slots);
  const int64_t dim = options_.dim, floats = record_floats(),
                tasks = groups.starts.size() - 1;
  // Nothing may fail from here on, so each task's room is allocated now.
  const std::unique_ptr<float[]> sums(new float[tasks * (dim + 16)]);
  const auto gradient_of = [&](int64_t i) {
    return gradients.rows +
           (gradients.picks != nullptr ? gradients.picks[i] : i) * dim;
  };

  const std::lock_guard lock(rows_mutex_);
  Commit(touched);
  ++counts_.steps;
  TF_RETURN_IF_ERROR(workers.Unstoppable().ForEach(tasks, [&](int64_t task) {
    // As in TensorFlow's own kernels. A state that decays would otherwise be
    // slow.
    const tsl::port::ScopedFlushDenormal flush_subnormals;
    auto *const first = groups.pairs.data() + groups.starts[task],
                *const last = groups.pairs.data() + groups.starts[task + 1];
    std::sort(first, last);
    float* const sum = &sums[task * (dim + 16)];
    for (const auto* at = first; at < last; ++at) {
      if (at + kRowsAhead < last) {
        PrefetchRow(rows_->record(at[kRowsAhead].first),
                    floats * sizeof(float));
        PrefetchRow(gradient_of(at[kRowsAhead].second), dim * sizeof(float));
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
      if (ends)
        kernels.update_row(step, dim, gradient, rows_->record(at->first));
    }
    return OkStatus();
  }));
  return rows_->CheckIntact();
}

Status MutableRows::Assign(const Keys& keys, const float* rows,
                           const Workers& workers) {
  TF_RETURN_IF_ERROR(PartFromParentProcess());
  const std::lock_guard change(change_mutex_);
  TF_ASSIGN_OR_RETURN(const Touched touched,
                      Touch(*rows_, keys, /*read_base=*/false, workers));
  const std::lock_guard lock(rows_mutex_);
  Commit(touched);
  for (int64_t i = 0; i < keys.size; ++i)
    std::copy_n(rows + i * options_.dim, options_.dim,
                rows_->record(touched.slots[i]));
  return rows_->CheckIntact();
}

Status MutableRows::Remove(const Keys& given, const Workers& workers) {
  TF_RETURN_IF_ERROR(PartFromParentProcess());
  const std::lock_guard change(change_mutex_);
  // A key that was never there must take no room.
  std::vector<int64_t> slots(given.size), base_rows(given.size);
  rows_->Find(given, slots.data());
  TF_RETURN_IF_ERROR(FindInBase(given, base_rows.data(), workers));
  const KeyList known(given, [&](int64_t i) {
    return slots[i] != kNoRow || base_rows[i] != kNoRow;
  });
  TF_ASSIGN_OR_RETURN(
      const Touched touched,
      Touch(*rows_, known.keys(), /*read_base=*/false, workers));
  const std::lock_guard lock(rows_mutex_);
  Commit(touched);
  for (const int64_t slot : touched.slots) {
    TouchedRows::Header& header = rows_->header(slot);
    if (header.removed) continue;
    header.removed = true, ++tombstones_, --counts_.added;
    options_.initial.Fill(header.code, options_.dim, rows_->record(slot));
    ResetState(rows_->record(slot));
  }
  return rows_->CheckIntact();
}

}  // namespace ckpt
