#include "cc/read/scan.h"

#include <algorithm>

namespace ckpt {

int64_t ChunkElements(const Entry& entry) {
  const int64_t count = std::max<int64_t>(NumElements(entry.shape), 1);
  if (entry.dtype == tensorflow::DT_VARIANT) return count;
  return std::max<int64_t>(
      (4 << 20) / std::max<int64_t>(ApproximateBytes(entry) / count, 1), 1);
}

Scanner::Scanner(const Entry& entry, Selection selection, int64_t max_elements,
                 bool verify)
    : entry_(entry), selection_(std::move(selection)) {
  int64_t trailing = NumSelected(selection_);
  verify_ = verify && SelectsAll(entry, selection_);
  if (trailing == 0) chunks_ = 0;
  if (trailing == 0 || selection_.empty()) return;
  for (; (trailing /= selection_[axis_].count) > max_elements; ++axis_)
    chunks_ *= selection_[axis_].count;
  step_ = std::min(max_elements / trailing, selection_[axis_].count);
  chunks_ *= (selection_[axis_].count + step_ - 1) / step_;
}

Selection Scanner::NextChunk() const {
  Selection chunk = selection_;
  int64_t rest = next_;
  for (size_t axis = std::min(axis_ + 1, chunk.size()); axis-- > 0;) {
    Range& range = chunk[axis];
    const int64_t step = axis == axis_ ? step_ : 1,
                  steps = (range.count + step - 1) / step,
                  first = rest % steps * step;
    range = {range.start + first * range.step, range.step,
             std::min(step, range.count - first)};
    rest /= steps;
  }
  return chunk;
}

int64_t Scanner::next_size() const {
  return next_ < chunks_ ? NumSelected(NextChunk()) : 0;
}

Status Scanner::ReadNext(void* out, const Workers& workers) {
  std::vector<Digest> digests;
  TF_RETURN_IF_ERROR(ReadSelection(entry_, NextChunk(), out, workers,
                                   verify_ ? &digests : nullptr));
  ++next_;
  return ledger_.Add(entry_, digests);
}

Status Scan(const Entry& entry, bool verify, const Workers& workers,
            ChunkVisitor visit) {
  TF_RETURN_IF_ERROR(entry.error);
  Scanner scanner(entry, SelectAll(entry), ChunkElements(entry), verify);
  Elements buffer(entry.dtype);
  while (const int64_t count = scanner.next_size()) {
    void* elements = buffer.Resize(count);
    TF_RETURN_IF_ERROR(scanner.ReadNext(elements, workers));
    TF_RETURN_IF_ERROR(visit(elements, count));
  }
  return OkStatus();
}

Status Verify(const Entry& entry, const Workers& workers) {
  return Scan(entry, /*verify=*/true, workers,
              [](const void*, int64_t) { return OkStatus(); });
}

}  // namespace ckpt
