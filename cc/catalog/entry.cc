#include "cc/catalog/entry.h"

#include "cc/base/cast.h"

namespace ckpt {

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

Status CheckCastable(const Entry& entry, DataType dtype) {
  if (entry.dtype == tensorflow::DT_INVALID) return entry.error;
  if (entry.dtype == dtype || (IsNumber(entry.dtype) && IsNumber(dtype)))
    return OkStatus();
  return InvalidArgument(Describe(entry), " holds ", DtypeName(entry.dtype),
                         ", which cannot be cast to ", DtypeName(dtype));
}

std::string Describe(const Entry& entry) {
  return absl::StrCat("tensor ", Quote(entry.name), " in ",
                      Quote(entry.source));
}

}  // namespace ckpt
