#include "cc/catalog/entry.h"

#include "cc/base/cast.h"

namespace ckpt {

namespace {

// `pieces` have equal starts on the axes before `axis`, and so ascend on it.
Status Bisect(absl::Span<const Piece> pieces, size_t axis, const Dims& low,
              const Dims& high, const Dims* longest,
              absl::FunctionRef<Status(const Piece&)> visit) {
  if (pieces.size() <= 1 || axis == low.size()) {
    for (const Piece& piece : pieces) TF_RETURN_IF_ERROR(visit(piece));
    return OkStatus();
  }
  const auto first_past = [&](const Piece* from, int64_t start) {
    return std::partition_point(from, pieces.end(), [&](const Piece& piece) {
      return piece.start[axis] <= start;
    });
  };
  for (const Piece *
           at = first_past(pieces.begin(), low[axis] - (*longest)[axis]),
          *next;
       at != pieces.end() && at->start[axis] <= high[axis]; at = next) {
    next = first_past(at, at->start[axis]);
    TF_RETURN_IF_ERROR(Bisect(absl::MakeConstSpan(at, next), axis + 1, low,
                              high, longest, visit));
  }
  return OkStatus();
}

}  // namespace

Status VisitPiecesNear(const Entry& entry, const Dims& low, const Dims& high,
                       absl::FunctionRef<Status(const Piece&)> visit) {
  return Bisect(entry.pieces, 0, low, high, entry.longest.get(), visit);
}

Dims StridesOf(const Piece& piece) {
  if (piece.strides) return *piece.strides;
  Dims strides(piece.extent.size());
  int64_t stride = 1;
  for (size_t axis = strides.size(); axis-- > 0;)
    strides[axis] = std::exchange(stride, stride * piece.extent[axis]);
  return strides;
}

Strides StridesUnlessRowMajor(const Dims& extent, Dims strides) {
  const Dims usual = StridesOf({{}, extent});
  for (size_t axis = 0; axis < extent.size(); ++axis) {
    if (extent[axis] == 1) strides[axis] = usual[axis];
  }
  return strides == usual ? nullptr : std::make_shared<const Dims>(strides);
}

Strides ColumnMajor(const Dims& extent) {
  if (extent.size() < 2) return nullptr;
  const Dims reversed = StridesOf({{}, {extent.rbegin(), extent.rend()}});
  return std::make_shared<const Dims>(reversed.rbegin(), reversed.rend());
}

uint64_t ElementsSpanned(const Dims& extent, const Strides& strides) {
  if (!strides || NumElements(extent) == 0) return NumElements(extent);
  uint64_t span = 1, reach;
  for (size_t axis = 0; axis < extent.size(); ++axis) {
    if (__builtin_mul_overflow(extent[axis] - 1, (*strides)[axis], &reach) ||
        __builtin_add_overflow(span, reach, &span))
      return UINT64_MAX;
  }
  return span;
}

int64_t StoredBytes(const Entry& entry) {
  if (!HoldsBytes(entry.dtype) && entry.codes == nullptr)
    return ApproximateBytes(entry);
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
