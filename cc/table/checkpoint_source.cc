#include "cc/table/checkpoint_source.h"

#include "absl/strings/match.h"
#include "cc/read/stored_rows.h"
#include "cc/table/packed_index.h"

namespace ckpt {
namespace {

StatusOr<Column> LoadColumn(const Entry& entry, const Workers& workers,
                            const std::string& spill_directory) {
  Column column(entry.dtype, spill_directory);
  TF_RETURN_IF_ERROR(
      Scan(entry, workers, [&](const void* elements, int64_t count) {
        return column.Append(elements, count);
      }));
  return column;
}

// A DenseHashTable stores scalars as [buckets, 1].
bool IsOneColumn(const Entry& entry) {
  return entry.shape.size() == 2 && entry.shape[1] == 1;
}

StatusOr<std::unique_ptr<RowSource>> ValuesFor(
    const Entry& keys, const CheckpointPtr& checkpoint, std::string_view name,
    const Workers& workers, const std::string& spill_directory) {
  TF_ASSIGN_OR_RETURN(const Entry* values, checkpoint->Find(name));
  TF_RETURN_IF_ERROR(CheckHasRows(*values));
  if (values->shape[0] != keys.shape[0])
    return InvalidArgument(Describe(*values), " has ", values->shape[0],
                           " rows, but there are ", keys.shape[0], " keys in ",
                           Quote(keys.name));
  const PackedLayout* packed = checkpoint->packed();
  if (packed != nullptr && values->name == "values" &&
      packed->header.values_are_rows && values->dtype == tensorflow::DT_INT64 &&
      values->shape.size() == 1)
    return RowNumbers(values->shape[0]);
  // A request for each scalar would cost more than fetching them all.
  const bool scalars_stay = packed != nullptr && !IsRemote(*values);
  if (scalars_stay || (values->shape.size() > 1 &&
                       !(IsOneColumn(keys) && IsOneColumn(*values))))
    return std::make_unique<StoredRows>(*values, checkpoint);
  TF_ASSIGN_OR_RETURN(Column column,
                      LoadColumn(*values, workers, spill_directory));
  return ColumnRows(std::move(column), keys.shape[0]);
}

}  // namespace

StatusOr<TableRows> ReadCheckpointRows(
    const CheckpointPtr& checkpoint, std::string_view keys_name,
    std::optional<std::string_view> values_name, const Workers& workers,
    const KeyReading& reading) {
  TF_ASSIGN_OR_RETURN(const Entry* keys, checkpoint->Find(keys_name));
  TF_RETURN_IF_ERROR(CheckHasRows(*keys));
  if (!IsKeyType(keys->dtype) ||
      (keys->shape.size() != 1 && !IsOneColumn(*keys))) {
    return InvalidArgument(Describe(*keys), " is ", DtypeName(keys->dtype),
                           ShapeText(keys->shape),
                           "; keys must be a vector of string, int32 or int64");
  }
  const bool from_adapt =
      absl::EndsWith(keys->name, "token_counts/.ATTRIBUTES/table-keys") ||
      (absl::StartsWith(keys->name, "_misc_assets/") &&
       absl::EndsWith(keys->name, "/table-keys"));
  if (keys->shape[0] == 0 && from_adapt) {
    return InvalidArgument(Describe(*keys),
                           " is empty: it holds the counts from a Keras "
                           "layer's adapt, not its tokens. Read those from the "
                           ".keras file with ckpt.Vocabulary.from_keras");
  }
  std::unique_ptr<RowSource> values = RowNumbers(keys->shape[0]);
  if (values_name) {
    TF_ASSIGN_OR_RETURN(values, ValuesFor(*keys, checkpoint, *values_name,
                                          workers, reading.spill_directory));
  }
  TableRows rows{Column(keys->dtype), std::move(values), Describe(*keys),
                 "row"};
  if (const Entry* token = checkpoint->FindKey(kOovToken);
      keys->name == "keys" && token != nullptr && token->dtype == keys->dtype &&
      token->shape == Dims{1}) {
    TF_ASSIGN_OR_RETURN(const Column one, LoadColumn(*token, workers, ""));
    rows.oov_token = one[0];
  }
  if (reading.takes_index && checkpoint->packed() != nullptr &&
      keys->name == "keys") {
    TF_ASSIGN_OR_RETURN(rows.index, OpenPackedIndex(checkpoint, workers));
  } else {
    TF_ASSIGN_OR_RETURN(rows.keys,
                        LoadColumn(*keys, workers, reading.spill_directory));
  }
  return rows;
}

Status NumberAsVocabulary(TableRows& rows, const Column& ignored,
                          int64_t skip_rows, bool invert) {
  if (rows.index) return OkStatus();
  if (ignored.size() > 0 || skip_rows > 0) {
    const auto dropped = SetOf(ignored);
    Column kept(rows.keys.dtype());
    for (int64_t row = skip_rows; row < rows.keys.size(); ++row) {
      if (!dropped.contains(rows.keys[row]))
        TF_RETURN_IF_ERROR(kept.Add(rows.keys[row]));
    }
    rows.keys = std::move(kept);
    rows.unit = "token";
  }
  rows.values = RowNumbers(rows.keys.size());
  return invert ? InvertRows(rows, Workers()) : OkStatus();
}

}  // namespace ckpt
