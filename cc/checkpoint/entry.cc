#include "cc/checkpoint/entry.h"

#include "absl/strings/str_join.h"

namespace ckpt {

int64_t NumElements(absl::Span<const int64_t> shape) {
  int64_t count = 1;
  for (int64_t dim : shape) count *= dim;
  return count;
}

int64_t StoredBytes(const Entry& entry) {
  if (!HoldsBytes(entry.dtype)) return ApproximateBytes(entry);
  int64_t bytes = 0;
  for (const Piece& piece : entry.pieces) bytes += piece.size;
  return bytes;
}

int64_t ApproximateBytes(const Entry& entry) {
  return NumElements(entry.shape) * ElementSize(entry.dtype) +
         (HoldsBytes(entry.dtype) ? StoredBytes(entry) : 0);
}

std::string ShapeText(absl::Span<const int64_t> shape) {
  const auto append = [](std::string* out, int64_t dim) {
    *out += dim < 0 ? "?" : absl::StrCat(dim);
  };
  return absl::StrCat("[", absl::StrJoin(shape, ", ", append), "]");
}

std::string Describe(const Entry& entry) {
  return absl::StrCat("tensor ", Quote(entry.name), " in ",
                      Quote(entry.source));
}

}  // namespace ckpt
