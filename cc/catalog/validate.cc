#include "cc/catalog/validate.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "absl/numeric/int128.h"
#include "cc/catalog/limits.h"
#include "cc/catalog/string_layout.h"

namespace ckpt {
namespace {

constexpr uint64_t kPrime = (uint64_t{1} << 61) - 1;

// A box's volume, once every coordinate is replaced by a pseudo-random number.
// Boxes tile a tensor exactly when their volumes add up to its own under any
// such replacement, so one trial finds gaps and overlaps in linear time. It
// misses with a chance near 2^-55.
uint64_t ScrambledVolume(const Dims& start, const Dims& extent) {
  uint64_t volume = 1;
  for (size_t axis = 0; axis < start.size(); ++axis) {
    const uint64_t low = absl::HashOf(axis, start[axis], kPrime) % kPrime;
    const uint64_t high =
        absl::HashOf(axis, start[axis] + extent[axis], kPrime) % kPrime;
    volume = static_cast<uint64_t>(absl::uint128(volume) *
                                   (high + kPrime - low) % kPrime);
  }
  return volume;
}

Status CheckTiling(const Entry& entry) {
  const int64_t wanted = NumElements(entry.shape);
  absl::int128 stored = 0;
  for (const Piece& piece : entry.pieces) stored += NumElements(piece.extent);
  if (stored != wanted) {
    return DataLoss("its slices ", stored < wanted ? "leave a gap" : "overlap",
                    ": they hold ", stored, " elements, and shape ",
                    ShapeText(entry.shape), " has ", wanted);
  }
  if (entry.pieces.size() <= 1) return OkStatus();
  uint64_t volume = 0;
  for (const Piece& piece : entry.pieces)
    volume = (volume + ScrambledVolume(piece.start, piece.extent)) % kPrime;
  if (volume == ScrambledVolume(Dims(entry.shape.size()), entry.shape))
    return OkStatus();
  return DataLoss("its slices overlap in one place and leave a gap in another");
}

// Pieces that shared bytes could promise a tensor far larger than its files.
Status CheckDistinctStorage(const Entry& entry) {
  if (entry.pieces.size() <= 1 || entry.pieces[0].decoder) return OkStatus();
  std::vector<std::tuple<const File*, uint64_t, uint64_t>> ranges;
  for (const Piece& piece : entry.pieces)
    ranges.emplace_back(piece.file.get(), piece.offset, piece.size);
  std::sort(ranges.begin(), ranges.end());
  for (size_t i = 1; i < ranges.size(); ++i) {
    const auto [file, offset, size] = ranges[i - 1];
    if (file == std::get<0>(ranges[i]) &&
        offset + size > std::get<1>(ranges[i])) {
      return DataLoss("two of its slices share bytes of ", Quote(file->path()));
    }
  }
  return OkStatus();
}

// For sorted pieces. Gives up on ones that would take quadratic time.
bool SurelyDisjoint(const Entry& entry) {
  int64_t budget = 1'000'000 + 64 * entry.pieces.size();
  for (const Piece& piece : entry.pieces) {
    Dims last = piece.start;
    for (size_t axis = 0; axis < last.size(); ++axis)
      last[axis] += piece.extent[axis] - 1;
    const auto check = [&](const Piece& other) {
      bool apart = &other == &piece;
      for (size_t axis = 0; axis < last.size(); ++axis)
        apart |= other.start[axis] > last[axis] ||
                 other.start[axis] + other.extent[axis] <= piece.start[axis];
      return apart && --budget > 0 ? OkStatus() : DataLoss("an overlap");
    };
    if (!VisitPiecesNear(entry, piece.start, last, check).ok()) return false;
  }
  return true;
}

}  // namespace

Status SetTypeAndShape(Entry& entry, int dtype,
                       absl::Span<const int64_t> shape) {
  if (shape.size() > kMaxRank)
    return PastLimit("its rank is ", shape.size(), ", and the limit is ",
                     kMaxRank);
  // Room for the widest element, so that no product of dimensions overflows.
  int64_t bytes = sizeof(tstring) + 8;
  for (int64_t dim : shape) {
    if (dim < 0) return DataLoss("its shape has the dimension ", dim);
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(dim, 1), &bytes))
      return DataLoss("its shape ", ShapeText(shape), " overflows");
  }
  if (!tensorflow::DataType_IsValid(dtype) ||
      ElementSize(static_cast<DataType>(dtype)) == 0) {
    return DataLoss("its dtype number ", dtype,
                    " is not one that this TensorFlow stores");
  }
  entry.dtype = static_cast<DataType>(dtype);
  entry.shape.assign(shape.begin(), shape.end());
  return OkStatus();
}

Status ValidateStorage(DataType dtype, Piece& piece) {
  const uint64_t count = ElementsSpanned(piece.extent, piece.strides),
                 file_size = piece.file->size();
  if (piece.offset > file_size || piece.size > file_size - piece.offset) {
    return DataLoss("it needs ", piece.size, " bytes at offset ", piece.offset,
                    ", but ", Quote(piece.file->path()), " has only ",
                    file_size, " bytes");
  }
  if (!HoldsBytes(dtype)) {
    if (piece.size == count * ElementSize(dtype)) return OkStatus();
    return DataLoss(DtypeName(dtype), ShapeText(piece.extent), " takes ",
                    count * ElementSize(dtype), " bytes, but ", piece.size,
                    " are stored");
  }
  if (piece.size < count)
    return DataLoss(count, " elements cannot fit in its ", piece.size,
                    " stored bytes");
  if (dtype == tensorflow::DT_STRING)
    piece.strings = std::make_shared<StringLayout>();
  return OkStatus();
}

Status ValidatePieces(Entry& entry) {
  auto& pieces = entry.pieces;
  pieces.erase(std::remove_if(pieces.begin(), pieces.end(),
                              [](const Piece& piece) {
                                return NumElements(piece.extent) == 0;
                              }),
               pieces.end());
  if (pieces.size() > 1) {
    std::sort(pieces.begin(), pieces.end(),
              [](const Piece& a, const Piece& b) { return a.start < b.start; });
    Dims longest(entry.shape.size());
    for (const Piece& piece : pieces) {
      for (size_t axis = 0; axis < longest.size(); ++axis)
        longest[axis] = std::max(longest[axis], piece.extent[axis]);
    }
    entry.longest = std::make_shared<const Dims>(std::move(longest));
  }
  TF_RETURN_IF_ERROR(CheckTiling(entry));
  return CheckDistinctStorage(entry);
}

void ValidateSlices(Entry& entry, Status missing) {
  const Status tiling = ValidatePieces(entry);
  missing.Update(tiling);
  if (tiling.ok() || !SurelyDisjoint(entry) ||
      !CheckDistinctStorage(entry).ok())
    return MarkUnreadable(entry, missing);
  entry.error = missing;
}

Status SortEntries(std::vector<Entry>& entries) {
  const auto before = [](const Entry& a, const Entry& b) {
    return a.name < b.name;
  };
  if (!std::is_sorted(entries.begin(), entries.end(), before))
    std::sort(entries.begin(), entries.end(), before);
  const auto repeated =
      std::adjacent_find(entries.begin(), entries.end(), std::not_fn(before));
  return repeated == entries.end()
             ? OkStatus()
             : DataLoss("it lists the name ", Quote(repeated->name), " twice");
}

Status KeepOwnError(Entry& entry, const Status& error) {
  if (!absl::IsDataLoss(error) && !absl::IsUnimplemented(error) &&
      !absl::IsResourceExhausted(error))
    return error;
  MarkUnreadable(entry, error);
  return OkStatus();
}

void MarkUnreadable(Entry& entry, const Status& error) {
  if (error.ok()) return;
  entry.error = error;
  entry.pieces.clear();
}

}  // namespace ckpt
