#include "cc/read/scan.h"

#include <algorithm>

#include "cc/io/zip.h"

namespace ckpt {

Scanner::Scanner(const Entry& entry, Selection selection,
                 std::optional<int64_t> max_elements, bool verify)
    : entry_(entry),
      selection_(std::move(selection)),
      max_elements_(std::max<int64_t>(
          max_elements.value_or(entry.dtype == tensorflow::DT_VARIANT
                                    ? INT64_MAX
                                    : kChunkBytes / ElementSize(entry.dtype)),
          1)),
      measures_text_(!max_elements && entry.dtype == tensorflow::DT_STRING &&
                     StoredBytes(entry) > kChunkBytes),
      verify_(verify && SelectsAll(entry, selection_)) {}

Selection Scanner::BoxOf(int64_t size) const {
  Selection box = selection_;
  int64_t rest = next_;
  for (size_t axis = box.size(); axis-- > 0;) {
    Range& range = box[axis];
    const int64_t whole = range.count, first = rest % whole;
    range = {range.start + first * range.step, range.step,
             std::min(size, whole - first)};
    // Only whole axes can be repeated along the one before.
    size = range.count == whole ? size / whole : 1;
    rest /= whole;
  }
  return box;
}

int64_t Scanner::PlanNext() {
  if (next_ == NumSelected(selection_)) return 0;
  planned_ = BoxOf(max_elements_);
  while (measures_text_ && NumSelected(planned_) > 1 &&
         TextBytes(entry_, planned_) > kChunkBytes)
    planned_ = BoxOf(NumSelected(planned_) / 2);
  return NumSelected(planned_);
}

Status Scanner::ReadNext(void* out, const Workers& workers) {
  std::vector<Digest> digests;
  TF_RETURN_IF_ERROR(ReadSelection(entry_, planned_, out, workers,
                                   verify_ ? &digests : nullptr));
  next_ += NumSelected(planned_);
  if (verify_ && entry_.derived && next_ == NumSelected(selection_))
    TF_RETURN_IF_ERROR(entry_.derived->Verify(workers));
  if (verify_ && entry_.fills_member && next_ == NumSelected(selection_))
    TF_RETURN_IF_ERROR(About(entry_, entry_.member->VerifyOnce(workers)));
  return ledger_.Add(entry_, digests);
}

Status Scan(const Entry& entry, bool verify, const Workers& workers,
            ChunkVisitor visit) {
  TF_RETURN_IF_ERROR(entry.error);
  Scanner scanner(entry, SelectAll(entry), std::nullopt, verify);
  Elements buffer(entry.dtype);
  while (const int64_t count = scanner.PlanNext()) {
    // A lone string may have any size, so the one before it is freed first.
    if (HoldsBytes(entry.dtype) && count == 1) buffer.Resize(0);
    void* elements = buffer.Resize(count);
    TF_RETURN_IF_ERROR(scanner.ReadNext(elements, workers));
    TF_RETURN_IF_ERROR(visit(elements, count));
  }
  return OkStatus();
}

Status VerifyMember(const Entry& entry, const Workers& workers) {
  return entry.member == nullptr
             ? OkStatus()
             : About(entry, entry.member->VerifyOnce(workers));
}

Status Verify(const Entry& entry, const Workers& workers) {
  if (entry.error.ok()) TF_RETURN_IF_ERROR(VerifyMember(entry, workers));
  return Scan(entry, /*verify=*/true, workers,
              [](const void*, int64_t) { return OkStatus(); });
}

}  // namespace ckpt
