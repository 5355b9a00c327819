#include "cc/read/scan.h"

#include <algorithm>

#include "cc/io/zip.h"

namespace ckpt {

Scanner::Scanner(const Entry& entry, Selection selection,
                 std::optional<int64_t> max_elements, CheckTime checked)
    : entry_(entry),
      selection_(std::move(selection)),
      max_elements_(std::max<int64_t>(
          max_elements.value_or(entry.dtype == tensorflow::DT_VARIANT
                                    ? INT64_MAX
                                    : kChunkBytes / ElementSize(entry.dtype)),
          1)),
      measures_text_(!max_elements && entry.dtype == tensorflow::DT_STRING &&
                     StoredBytes(entry) > kChunkBytes),
      takes_all_(SelectsAll(entry, selection_)),
      checked_(checked) {}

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
  if (takes_all_ && checked_ == CheckTime::kAtStart)
    TF_RETURN_IF_ERROR(CheckFirstUse(entry_, workers));
  std::vector<PartialSum> sums;
  TF_RETURN_IF_ERROR(ReadSelection(entry_, planned_, out, workers,
                                   takes_all_ ? &sums : nullptr));
  next_ += NumSelected(planned_);
  TF_RETURN_IF_ERROR(ledger_.Add(entry_, sums));
  return takes_all_ && next_ == NumSelected(selection_)
             ? CheckFirstUse(entry_, workers)
             : OkStatus();
}

Status Scan(const Entry& entry, const Workers& workers, ChunkVisitor visit) {
  TF_RETURN_IF_ERROR(entry.error);
  Scanner scanner(entry, SelectAll(entry), std::nullopt, CheckTime::kAtEnd);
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

Status Verify(const Entry& entry, const Workers& workers) {
  TF_RETURN_IF_ERROR(entry.error);
  for (size_t i = 0; entry.derived && i < entry.derived->sources().size(); ++i)
    TF_RETURN_IF_ERROR(Verify(*entry.derived->sources()[i], workers));
  if (entry.member != nullptr)
    TF_RETURN_IF_ERROR(About(entry, entry.member->VerifyOnce(workers)));
  for (const Piece& piece : entry.pieces) {
    if (piece.decoder || entry.dtype == tensorflow::DT_VARIANT)
      return Scan(entry, workers,
                  [](const void*, int64_t) { return OkStatus(); });
    if (entry.member == nullptr)
      TF_RETURN_IF_ERROR(About(entry, DigestOf(piece).Verify(workers)));
  }
  return OkStatus();
}

}  // namespace ckpt
