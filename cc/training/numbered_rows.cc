#include "cc/training/numbered_rows.h"

#include "absl/algorithm/container.h"
#include "cc/table/key_index_builder.h"

namespace ckpt {

NumberedRows::NumberedRows(const MutableRows& table,
                           MutableRows::Changes changes, Shard shard)
    : RowSource(tensorflow::DT_FLOAT,
                changes.columns->values().stored_rows() + changes.added.size(),
                {table.options().dim}),
      table_(table),
      changes_(std::move(changes)),
      shard_(shard),
      base_(changes_.columns->values().base.get()),
      base_rows_(changes_.columns->values().stored_rows()) {}

int64_t NumberedRows::size() const {
  return std::max<int64_t>(base_rows_ / shard_.count - changes_.removed.size(),
                           0) +
         changes_.added.size();
}

bool NumberedRows::Holds(int64_t row) const {
  if (row >= base_rows_) return true;
  if (absl::c_binary_search(changes_.removed, row)) return false;
  if (shard_.count == 1) return true;
  // A key that a changing file spoils here fails in KeysOf.
  Elements buffer(key_dtype());
  void* const key = buffer.Resize(1);
  base_->index().CopyKey(row, key);
  return shard_.Has({key_dtype(), key, 1}, 0);
}

std::vector<int64_t> NumberedRows::HeldRows(int64_t begin, int64_t end) const {
  std::vector<int64_t> held;
  for (int64_t row = begin; row < end; ++row) {
    if (Holds(row)) held.push_back(row);
  }
  return held;
}

Status NumberedRows::RowsOf(const void* keys, int64_t count, int64_t* rows,
                            const Workers& workers) const {
  TF_ASSIGN_OR_RETURN(
      const KeyIndex* added, added_index_.Get([&]() -> StatusOr<KeyIndex> {
        Column copy(key_dtype());
        TF_RETURN_IF_ERROR(copy.Append(changes_.added));
        return BuildKeyIndex(std::move(copy), Column(key_dtype()), {}, workers);
      }));
  TF_RETURN_IF_ERROR(
      changes_.columns->Locate({key_dtype(), keys, count}, rows, workers));
  std::vector<int64_t> places(count);
  TF_RETURN_IF_ERROR(added->FindAll(keys, count, places.data(), workers));
  for (int64_t i = 0; i < count; ++i) {
    if (places[i] != kNoRow) rows[i] = base_rows_ + places[i];
  }
  return OkStatus();
}

Status NumberedRows::KeysOf(absl::Span<const int64_t> rows, void* keys,
                            const Workers& workers) const {
  std::vector<int64_t> stored(rows.begin(), rows.end());
  for (size_t i = 0; i < rows.size(); ++i) {
    if (rows[i] < base_rows_) continue;
    stored[i] = kNoRow;
    changes_.added.view().CopyTo(
        rows[i] - base_rows_, 1,
        static_cast<char*>(keys) + i * ElementSize(key_dtype()));
  }
  return base_ != nullptr ? base_->index().CopyKeys(stored, keys, workers)
                          : OkStatus();
}

Status NumberedRows::Copy(absl::Span<const int64_t> ids, void* out,
                          const Workers& workers) const {
  Elements buffer(key_dtype());
  for (size_t begin = 0, end; begin < ids.size(); begin = end + 1) {
    for (end = begin; end < ids.size() && IsRow(ids[end], rows());) ++end;
    const int64_t count = end - begin;
    void* const keys = buffer.Resize(count);
    TF_RETURN_IF_ERROR(KeysOf(ids.subspan(begin, count), keys, workers));
    TF_RETURN_IF_ERROR(table_.Lookup(kValues, {key_dtype(), keys, count},
                                     static_cast<float*>(out) + begin * width(),
                                     workers));
  }
  return OkStatus();
}

}  // namespace ckpt
