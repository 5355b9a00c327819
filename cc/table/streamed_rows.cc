#include "cc/table/streamed_rows.h"

#include "absl/strings/numbers.h"

namespace ckpt {
namespace {

class ScannedRows : public RowSource {
 public:
  explicit ScannedRows(const StreamedRows& streamed)
      : RowSource(streamed.dtype, streamed.rows, streamed.row_shape),
        streamed_(streamed) {}

  Status Scan(const Workers& workers, ChunkVisitor visit) const override {
    const Status changed = DataLoss("the rows changed while they were read");
    int64_t left = rows() * width();
    TF_RETURN_IF_ERROR(streamed_.scan([&](const void* elements, int64_t count) {
      TF_RETURN_IF_ERROR(workers.CheckStop());
      return (left -= count) < 0 ? changed : visit(elements, count);
    }));
    return left == 0 ? OkStatus() : changed;
  }

 private:
  Status Copy(absl::Span<const int64_t>, void*, const Workers&) const override {
    return absl::InternalError("these rows come only in order");
  }

  const StreamedRows& streamed_;
};

}  // namespace

StatusOr<std::unique_ptr<RowSource>> StreamedRows::Values(
    bool in_any_order, const std::string& spill_directory) const {
  auto scanned = std::make_unique<ScannedRows>(*this);
  if (!in_any_order) return scanned;
  Column copy(dtype, spill_directory);
  TF_RETURN_IF_ERROR(
      scanned->Scan(Workers(), [&](const void* elements, int64_t count) {
        return copy.Append(elements, count);
      }));
  return ColumnRows(std::move(copy), rows, row_shape);
}

Status ReadAsIntegers(Column& keys, const std::string& spill_directory) {
  Column integers(tensorflow::DT_INT64, spill_directory);
  for (int64_t row = 0, key; row < keys.size(); ++row) {
    if (!absl::SimpleAtoi(keys[row], &key) ||
        absl::AlphaNum(key).Piece() != keys[row])
      return OkStatus();
    TF_RETURN_IF_ERROR(integers.Append(&key, 1));
  }
  keys = std::move(integers);
  return OkStatus();
}

Status StreamedRows::CheckKeysAreUtf8() const {
  for (int64_t row = 0; keys->holds_strings() && row < rows; ++row) {
    if (!IsUtf8((*keys)[row]))
      return InvalidArgument(
          place(row), ": the key ", Quote((*keys)[row]),
          " is not UTF-8; save the file as UTF-8, or pass validate_utf8=False "
          "to take its bytes as they are");
  }
  return OkStatus();
}

Status StreamedRows::CheckNoneRepeats(const KeyIndex& index) const {
  if (index.size() == rows) return OkStatus();
  int64_t repeat = 0, first;
  while (index.Holds(repeat)) ++repeat;
  Elements buffer(index.keys().dtype);
  void* const key = buffer.Resize(1);
  index.CopyKey(repeat, key);
  index.Find(key, 1, &first);
  return InvalidArgument(place(repeat), " repeats the key ",
                         KeyText(index.keys().dtype, key), " of ", place(first),
                         "; on_duplicate=\"first\" or \"last\" chooses one");
}

}  // namespace ckpt
