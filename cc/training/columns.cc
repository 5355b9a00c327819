#include "cc/training/columns.h"

#include "absl/algorithm/container.h"
#include "cc/base/cast.h"
#include "cc/io/directory.h"
#include "cc/table/packed_index.h"
#include "cc/table/short_chains.h"
#include "tensorflow/core/framework/types.h"
#include "tsl/platform/denormal.h"

namespace ckpt {
namespace {

constexpr int64_t kKeysInTask = 2048;
// A state that has decayed so far moves nothing, and need not be read.
constexpr float kFadedScale = 1e-30;

bool IsZero(const VectorColumn& column) {
  return column.scale == 0 || (!column.base && column.initial == InitialRows());
}

}  // namespace

int64_t NewLineage() {
  static std::atomic<int64_t> last{0};
  return ++last;
}

BaseRows::BaseRows(CheckpointPtr checkpoint, std::string_view keys,
                   const Entry& values, KeyIndex index)
    : checkpoint_(std::move(checkpoint)),
      keys_(keys),
      index_(std::move(index)),
      stored_(values),
      cast_(values.dtype == tensorflow::DT_FLOAT
                ? nullptr
                : CastRows(stored_, tensorflow::DT_FLOAT)) {}

StatusOr<std::shared_ptr<const BaseRows>> BaseRows::Open(
    const CheckpointPtr& checkpoint, std::string_view keys,
    std::string_view values, DataType key_dtype, int64_t dim,
    const Workers& workers) {
  TF_ASSIGN_OR_RETURN(const Entry* entry, checkpoint->Find(values));
  TF_RETURN_IF_ERROR(CheckHasRows(*entry));
  if (!IsNumber(entry->dtype) || tensorflow::DataTypeIsComplex(entry->dtype) ||
      entry->shape != Dims{entry->shape[0], dim})
    return InvalidArgument("a base must be a matrix of real numbers with ", dim,
                           " columns, but ", ckpt::Describe(*entry), " is ",
                           DtypeName(entry->dtype), ShapeText(entry->shape));
  TF_ASSIGN_OR_RETURN(KeyIndex index,
                      OpenKeyIndex(checkpoint, keys, entry->shape[0], workers));
  if (const DataType dtype = index.keys().dtype; dtype != key_dtype)
    return InvalidArgument("the base has ", DtypeName(dtype), " keys, not ",
                           DtypeName(key_dtype));
  return std::make_shared<const BaseRows>(checkpoint, keys, *entry,
                                          std::move(index));
}

StatusOr<DeltaBase> BaseRows::Describe(const Workers& workers) const {
  const std::lock_guard lock(identifying_);
  if (identity_.empty()) {
    std::string parts;
    for (const std::string& name : {keys_, entry().name}) {
      if (name.empty()) continue;
      TF_ASSIGN_OR_RETURN(const Entry* part, checkpoint_->Find(name));
      TF_ASSIGN_OR_RETURN(
          const std::string fingerprint,
          checkpoint_->Fingerprint(*part, checkpoint_->recipe(), workers));
      parts += fingerprint;
    }
    identity_ = parts;
  }
  return DeltaBase{"", "", keys_, entry().name, identity_};
}

StatusOr<std::shared_ptr<const BaseRows>> BaseRows::Shortened(
    const std::string& directory, const Workers& workers) const {
  using Made =
      std::pair<std::unique_ptr<DraftFolder>, std::shared_ptr<const BaseRows>>;
  TF_ASSIGN_OR_RETURN(const Made* made, shortened_.Get([&]() -> StatusOr<Made> {
    TF_ASSIGN_OR_RETURN(const std::string parent, AbsolutePath(directory));
    TF_ASSIGN_OR_RETURN(auto folder, DraftFolder::In(parent, 0700));
    TF_ASSIGN_OR_RETURN(
        const CheckpointPtr merged,
        ShortenChain(checkpoint_, keys_, entry(),
                     JoinPath(folder->path(), "merged"), workers));
    TF_ASSIGN_OR_RETURN(
        auto rows,
        Open(merged, keys_,
             entry().name == "rows" ? NameOfRowsById(*merged) : "values",
             index_.keys().dtype, floats().width(), workers));
    return Made(std::move(folder), std::move(rows));
  }));
  return made->second;
}

StatusOr<const VectorColumn*> VectorColumns::Find(int id) const {
  const auto found = by_id.find(id);
  if (found == by_id.end())
    return InvalidArgument("the embedding has no column ", id);
  return &found->second;
}

Status VectorColumns::Hold(absl::Span<const int> ids) {
  for (const int id : ids) {
    TF_RETURN_IF_ERROR(Find(id).status());
    by_id[id].place = 0;
  }
  starts = {0};
  for (auto& [id, column] : by_id) {
    if (column.place < 0) continue;
    column.place = starts.size() - 1;
    starts.push_back(starts.back() + column.width);
  }
  if (starts.size() - 1 <= TouchedRows::kMostVectors) return OkStatus();
  return PastLimit("a table's optimizers can have ",
                   TouchedRows::kMostVectors - 1, " slots at most");
}

Status VectorColumns::Locate(const Keys& keys, int64_t* base_rows,
                             const Workers& workers) const {
  if (is_closed()) {
    std::copy_n(static_cast<const int64_t*>(keys.data), keys.size, base_rows);
    for (int64_t i = 0; i < keys.size; ++i) {
      if (!IsRow(base_rows[i], rows))
        return InvalidArgument("id ", base_rows[i], " is not in [0, ", rows,
                               "); ckpt.add_rows makes room for new ids");
    }
  } else if (values().base) {
    return values().base->index().FindAll(keys.data, keys.size, base_rows,
                                          workers);
  } else {
    std::fill_n(base_rows, keys.size, kNoRow);
  }
  return OkStatus();
}

UntouchedRows::UntouchedRows(std::shared_ptr<const VectorColumns> columns,
                             const IdleSteps& idle)
    : columns_(std::move(columns)) {
  if (idle.empty()) return;
  const auto& slots = idle.optimizer().slots;
  factors_.emplace_back(kValues, idle.ShrinkSince(idle.start()));
  for (int slot = 0; slot < 3; ++slot)
    factors_.emplace_back(slots[slot], idle.DecaySince(idle.start(), slot));
  if (idle.drive() < 0 || IsZero(columns_->by_id.at(slots[idle.drive()])))
    return;
  drive_ = slots[idle.drive()];
  if (idle.squares() >= 0) squares_ = slots[idle.squares()];
  moves_ = idle.MovesSince(idle.start());
}

float UntouchedRows::FactorOf(int column) const {
  for (const auto& [id, factor] : factors_) {
    if (id == column) return factor;
  }
  return 1;
}

VectorColumns UntouchedRows::Rescaled() const {
  VectorColumns rescaled = *columns_;
  for (auto& [id, column] : rescaled.by_id) {
    column.decay += std::max(std::log(double{FactorOf(id)}), -200.0);
    if ((column.scale *= FactorOf(id)) < kFadedScale) column.scale = 0;
  }
  return rescaled;
}

Status UntouchedRows::ReadScaled(int id, float factor, const Keys& keys,
                                 absl::Span<const int64_t> base_rows,
                                 float* out, const Workers& workers) const {
  const VectorColumn& column = columns_->by_id.at(id);
  const float scale = column.scale * factor;
  const int64_t stored = scale < kFadedScale ? 0 : column.stored_rows();
  const auto is_stored = [&](int64_t row) { return IsRow(row, stored); };
  if (absl::c_any_of(base_rows, is_stored))
    TF_RETURN_IF_ERROR(column.base->floats().Gather(base_rows, out, workers));
  if (scale == 1 && absl::c_all_of(base_rows, [&](int64_t row) {
        return row == kSkipped || is_stored(row);
      }))
    return OkStatus();
  const InitialRows initial =
      scale < kFadedScale ? InitialRows() : column.initial;
  return workers.ForRanges(
      keys.size, kKeysInTask, [&](int64_t begin, int64_t end) {
        const tsl::port::ScopedDontFlushDenormal keep_subnormals;
        for (int64_t i = begin; i < end; ++i) {
          if (base_rows[i] == kSkipped) continue;
          if (!is_stored(base_rows[i]))
            initial.Fill(keys.Code(i), column.width, out + i * column.width);
          if (scale == 1) continue;
          const tsl::port::ScopedFlushDenormal flush_subnormals;
          SupportedKernels()[0].move_row({scale}, column.width, nullptr,
                                         nullptr, out + i * column.width);
        }
        return OkStatus();
      });
}

Status UntouchedRows::Read(int column, const Keys& keys,
                           absl::Span<const int64_t> base_rows, float* out,
                           const Workers& workers) const {
  if (column != kValues || drive_ == kNoColumn)
    return ReadScaled(column, FactorOf(column), keys, base_rows, out, workers);
  const int64_t dim = columns_->values().width,
                step = std::min((1 << 20) / dim + 1, keys.size);
  const std::unique_ptr<float[]> drive(new float[2 * step * dim]);
  float* const squares = squares_ == kNoColumn ? nullptr : &drive[step * dim];
  std::vector<int64_t> moving;
  for (int64_t first = 0; first < keys.size; first += step) {
    const Keys part = keys.Part(first, std::min(first + step, keys.size));
    const auto rows = base_rows.subspan(first, part.size);
    float* const values = out + first * dim;
    TF_RETURN_IF_ERROR(ReadScaled(drive_, 1, part, rows, drive.get(), workers));
    // Most rows have no momentum left, and only shrink.
    moving.assign(rows.begin(), rows.end());
    std::vector<int64_t> resting = moving;
    for (int64_t i = 0; i < part.size; ++i) {
      if (rows[i] == kSkipped) continue;
      (IsZeroRow(&drive[i * dim], dim) ? moving : resting)[i] = kSkipped;
    }
    TF_RETURN_IF_ERROR(
        ReadScaled(kValues, FactorOf(kValues), part, resting, values, workers));
    TF_RETURN_IF_ERROR(ReadScaled(kValues, 1, part, moving, values, workers));
    if (squares != nullptr)
      TF_RETURN_IF_ERROR(
          ReadScaled(squares_, 1, part, moving, squares, workers));
    TF_RETURN_IF_ERROR(workers.ForRanges(
        part.size, kKeysInTask, [&](int64_t begin, int64_t end) {
          const tsl::port::ScopedFlushDenormal flush_subnormals;
          for (int64_t i = begin; i < end; ++i) {
            for (size_t n = 0; moving[i] != kSkipped && n < moves_.size(); ++n)
              SupportedKernels()[0].move_row(
                  moves_[n], dim, &drive[i * dim],
                  squares ? squares + i * dim : nullptr, values + i * dim);
          }
          return OkStatus();
        }));
  }
  return OkStatus();
}

}  // namespace ckpt
