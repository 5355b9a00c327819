#include "cc/tf/record_reader/record_cursor.h"

#include "absl/strings/numbers.h"
#include "cc/read/slices.h"
#include "cc/tf/common/read_tensor.h"
#include "tensorflow/core/framework/tensor.pb.h"

namespace ckpt {
namespace {

Status CheckRecordSize(const Entry& entry, uint64_t bytes) {
  if (bytes <= INT32_MAX) return OkStatus();
  return PastLimit(Describe(entry), " makes a record of ", bytes,
                   " bytes, and a proto holds at most 2 GiB; pass tensor= to "
                   "read it a row at a time");
}

// Gives the same bytes as tf.io.serialize_tensor.
Status Serialize(const Entry& entry, const Tensor& tensor, tstring& out) {
  tensorflow::TensorProto proto;
  if (tensor.dtype() == tensorflow::DT_STRING) {
    tensor.AsProtoField(&proto);
  } else {
    tensor.AsProtoTensorContent(&proto);
  }
  const size_t size = proto.ByteSizeLong();
  TF_RETURN_IF_ERROR(CheckRecordSize(entry, size));
  out.resize_uninitialized(size);
  proto.SerializeWithCachedSizesToArray(
      reinterpret_cast<uint8_t*>(out.mdata()));
  return OkStatus();
}

}  // namespace

StatusOr<RecordCursor> RecordCursor::Open(std::string path,
                                          const std::string& tensor) {
  return Open(path, path, "", tensor);
}

StatusOr<RecordCursor> RecordCursor::Open(std::string path,
                                          std::string_view location,
                                          std::string fingerprint,
                                          const std::string& tensor) {
  RecordCursor cursor;
  // Rows come in order, where pread gets the kernel's read-ahead.
  TF_ASSIGN_OR_RETURN(
      cursor.checkpoint_,
      Checkpoint::Open(
          location, {/*verify=*/true, /*mmap=*/false, std::move(fingerprint)}));
  cursor.path_ = std::move(path);
  cursor.tensor_ = tensor;
  if (!tensor.empty()) {
    TF_ASSIGN_OR_RETURN(cursor.rows_of_, cursor.checkpoint_->Find(tensor));
    TF_RETURN_IF_ERROR(CheckHasRows(*cursor.rows_of_));
  }
  return cursor;
}

StatusOr<std::vector<std::string>> RecordCursor::Save() const {
  TF_ASSIGN_OR_RETURN(const std::string fingerprint,
                      checkpoint_->Fingerprint());
  return std::vector{path_, checkpoint_->path(), fingerprint,
                     absl::StrCat(next_)};
}

StatusOr<RecordCursor> RecordCursor::Restore(absl::Span<const tstring> saved,
                                             const std::string& tensor) {
  const Status damaged =
      InvalidArgument("the reader's saved position is damaged");
  if (saved.size() < 4) return damaged;
  // Earlier releases stored checksums of half-read pieces after the position.
  std::vector<int64_t> numbers;
  for (const tstring& text : saved.subspan(3)) {
    if (!absl::SimpleAtoi(text, &numbers.emplace_back())) return damaged;
  }
  TF_ASSIGN_OR_RETURN(RecordCursor cursor,
                      Open(saved[0], saved[1], saved[2], tensor));
  if (numbers[0] < 0 || numbers[0] >= cursor.size()) return damaged;
  cursor.next_ = numbers[0];
  return cursor;
}

Status RecordCursor::Read(tstring& key, tstring& value,
                          const Workers& workers) {
  const bool by_row = rows_of_ != nullptr;
  const Entry& entry = by_row ? *rows_of_ : checkpoint_->entries()[next_];
  TF_RETURN_IF_ERROR(entry.error);
  const auto shape = absl::MakeConstSpan(entry.shape).subspan(by_row);
  // Refused before it is read, where its size is plain by then.
  const int64_t fixed_bytes = NumElements(shape) * ElementSize(entry.dtype);
  TF_RETURN_IF_ERROR(CheckRecordSize(entry, !HoldsBytes(entry.dtype)
                                                ? fixed_bytes
                                            : by_row ? 0
                                                     : StoredBytes(entry)));

  TF_ASSIGN_OR_RETURN(
      const Tensor tensor,
      ReadAs(entry, entry.dtype, shape, workers, [&](void* out) {
        return by_row
                   ? ReadSelection(entry, SelectRows(entry, next_, next_ + 1),
                                   out, workers)
                   : ReadWhole(entry, out, workers);
      }));
  key = by_row ? absl::StrCat(path_, ":", tensor_, ":", next_)
               : absl::StrCat(path_, ":", entry.name);
  return Serialize(entry, tensor, value);
}

}  // namespace ckpt
