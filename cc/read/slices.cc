#include "cc/read/slices.h"

#include <algorithm>
#include <numeric>

#include "cc/base/buffer.h"
#include "cc/catalog/packed_layout.h"
#include "cc/read/piece_copy.h"
#include "cc/read/quantized.h"

namespace ckpt {
namespace {

// How many of an ascending range's indices lie below `limit`.
int64_t CountBelow(const Range& range, int64_t limit) {
  return limit <= range.start
             ? 0
             : std::min(range.count,
                        (limit - range.start - 1) / range.step + 1);
}

// Some indices of an ascending range: `count` of them, `skip` apart from its
// `first`. `start` and `step` are their places in a piece.
struct Share {
  int64_t first, skip, count;
  int64_t start, step;
};

Share ShareOfBox(const Range& range, int64_t start, int64_t extent) {
  const int64_t first = CountBelow(range, start),
                count = CountBelow(range, start + extent) - first;
  return {first, 1, count,
          count > 0 ? range.start + first * range.step - start : 0, range.step};
}

// The indices that leave `remainder` when divided by `modulus`.
Share ShareOfResidue(const Range& range, int64_t remainder, int64_t modulus) {
  const int64_t common = std::gcd(range.step, modulus),
                period = modulus / common;
  for (int64_t first = 0; first < std::min(period, range.count); ++first) {
    if (const int64_t index = range.start + first * range.step;
        index % modulus == remainder)
      return {first, period, (range.count - first - 1) / period + 1,
              index / modulus, range.step / common};
  }
  return {};
}

// Finds the part of a selection that a piece holds, in the piece's own order.
bool Intersect(const Entry& entry, const Selection& selection,
               const Piece& piece, Offsets& origin, absl::Span<Axis> axes) {
  origin = {0, 0};
  const Dims sources = StridesOf(piece);
  int64_t targets = 1;
  for (size_t axis = selection.size(); axis-- > 0;) {
    Range range = selection[axis];
    const bool reversed = range.step < 0;
    if (reversed)
      range = {range.start + (range.count - 1) * range.step, -range.step,
               range.count};
    const Share share =
        axis == 0 && entry.interleaved
            ? ShareOfResidue(range, &piece - entry.pieces.data(),
                             entry.pieces.size())
            : ShareOfBox(range, piece.start[axis], piece.extent[axis]);
    if (share.count == 0) return false;
    const Offsets stride{sources[axis], targets};
    origin.source += share.start * stride.source;
    origin.target += (reversed ? range.count - 1 - share.first : share.first) *
                     stride.target;
    axes[axis] = {share.count,
                  {(share.count > 1 ? share.step : 1) * stride.source,
                   (reversed ? -share.skip : share.skip) * stride.target}};
    targets *= range.count;
  }
  // The innermost loop follows the file.
  if (piece.strides)
    std::sort(axes.begin(), axes.end(), [](const Axis& a, const Axis& b) {
      // An axis that repeats its elements goes first.
      return static_cast<uint64_t>(a.step.source - 1) >
             static_cast<uint64_t>(b.step.source - 1);
    });
  return true;
}

// Calls visit(piece, origin, axes) for each piece that holds some of a
// selection, which is not empty.
template <typename Visitor>
Status VisitParts(const Entry& entry, const Selection& selection,
                  Visitor visit) {
  Dims low, high;
  for (const Range& range : selection) {
    const int64_t last = range.start + (range.count - 1) * range.step;
    low.push_back(std::min(range.start, last));
    high.push_back(std::max(range.start, last));
  }
  if (entry.interleaved) low[0] = 0, high[0] = entry.shape[0];
  absl::InlinedVector<Axis, 4> axes(selection.size());
  return VisitPiecesNear(entry, low, high, [&](const Piece& piece) {
    Offsets origin;
    return Intersect(entry, selection, piece, origin, absl::MakeSpan(axes))
               ? visit(piece, origin, absl::MakeConstSpan(axes))
               : OkStatus();
  });
}

Status ReadDerived(const Entry& entry, const Selection& selection, void* out,
                   const Workers& workers) {
  const int64_t width = RowElements(entry), size = ElementSize(entry.dtype);
  const Range rows = selection[0],
              columns = selection.size() > 1 ? selection[1] : Range{0, 1, 1};
  const bool whole =
      columns.count == width && (columns.step == 1 || width == 1);
  return workers.Waiting(1).ForRanges(
      rows.count, (4 << 20) / (width * size + 8),
      [&](int64_t begin, int64_t end) {
        std::vector<int64_t> ids(end - begin);
        for (int64_t i = begin; i < end; ++i)
          ids[i - begin] = rows.start + i * rows.step;
        char* target = static_cast<char*>(out) + begin * columns.count * size;
        std::vector<char> full(whole ? 0 : ids.size() * width * size);
        TF_RETURN_IF_ERROR(
            entry.derived->Gather(ids, whole ? target : full.data(), workers));
        for (size_t row = 0; !whole && row < ids.size(); ++row) {
          for (int64_t i = 0; i < columns.count; ++i, target += size)
            std::memcpy(
                target,
                &full[(row * width + columns.start + i * columns.step) * size],
                size);
        }
        return OkStatus();
      });
}

}  // namespace

int64_t NumSelected(const Selection& selection) {
  int64_t count = 1;
  for (const Range& range : selection) count *= range.count;
  return count;
}

Selection SelectAll(const Entry& entry) {
  Selection selection;
  for (int64_t dim : entry.shape) selection.push_back({0, 1, dim});
  return selection;
}

bool SelectsAll(const Entry& entry, const Selection& selection) {
  return NumSelected(selection) == NumElements(entry.shape) &&
         std::all_of(selection.begin(), selection.end(),
                     [](const Range& range) { return range.step == 1; });
}

Selection SelectRows(const Entry& entry, int64_t begin, int64_t end) {
  Selection selection = SelectAll(entry);
  selection[0] = {begin, 1, end - begin};
  return selection;
}

Status CheckStored(const Entry& entry, const Selection& selection) {
  int64_t missing = NumSelected(selection);
  if (entry.error.ok() || missing == 0) return entry.error;
  TF_RETURN_IF_ERROR(
      VisitParts(entry, selection,
                 [&](const Piece&, Offsets, absl::Span<const Axis> axes) {
                   int64_t held = 1;
                   for (const Axis& axis : axes) held *= axis.count;
                   missing -= held;
                   return OkStatus();
                 }));
  return missing == 0 ? OkStatus() : entry.error;
}

int64_t TextBytes(const Entry& entry, const Selection& selection) {
  int64_t bytes = 0;
  if (entry.dtype != tensorflow::DT_STRING || NumSelected(selection) == 0)
    return bytes;
  VisitParts(
      entry, selection,
      [&](const Piece& piece, Offsets origin, absl::Span<const Axis> axes) {
        int64_t last = origin.source;
        for (const Axis& axis : axes)
          last += (axis.count - 1) * axis.step.source;
        bytes += TextBytesBetween(piece, origin.source, last).value_or(0);
        return OkStatus();
      })
      .IgnoreError();
  return bytes;
}

Status ReadSelection(const Entry& entry, const Selection& selection, void* out,
                     const Workers& workers, std::vector<PartialSum>* sums) {
  TF_RETURN_IF_ERROR(CheckStored(entry, selection));
  const int64_t bytes = NumSelected(selection) * ElementSize(entry.dtype);
  if (bytes == 0) return OkStatus();
  AdviseHugePages(out, bytes);
  return workers.CheckingAtEnd([&](const Workers& workers) {
    if (entry.derived) return ReadDerived(entry, selection, out, workers);
    if (entry.codes != nullptr)
      return ReadQuantized(entry, selection, out, workers, sums);
    return About(entry, VisitParts(entry, selection,
                                   [&](const Piece& piece, Offsets origin,
                                       absl::Span<const Axis> axes) {
                                     return CopyFromPiece(entry, piece,
                                                          {origin}, axes, out,
                                                          workers, sums);
                                   }));
  });
}

Status ReadWhole(const Entry& entry, void* out, const Workers& workers) {
  std::vector<PartialSum> sums;
  TF_RETURN_IF_ERROR(
      ReadSelection(entry, SelectAll(entry), out, workers, &sums));
  TF_RETURN_IF_ERROR(ChecksumLedger().Add(entry, sums));
  return CheckFirstUse(entry, workers);
}

Status ReadSlice(const Entry& entry, const Selection& selection, void* out,
                 const Workers& workers) {
  if (SelectsAll(entry, selection)) return ReadWhole(entry, out, workers);
  if (entry.dtype == tensorflow::DT_VARIANT) return CheckHasRows(entry);
  return ReadSelection(entry, selection, out, workers);
}

Status CheckBeforeServing(const Entry& entry, const Workers& workers) {
  return entry.elsewhere ? entry.elsewhere->Open(workers)
                         : CheckFirstUse(entry, workers);
}

void MapCachedPages(const Entry& entry) {
  if (entry.elsewhere) return;
  if (entry.derived) {
    for (const Entry* source : entry.derived->sources())
      MapCachedPages(*source);
  }
  for (const Piece& piece : entry.pieces) {
    if (!piece.file || piece.file->mapped() == nullptr) continue;
    piece.file->ExpectRows(piece.file->size());
    if (!IsBeyondMemory(entry))
      MapCachedPages(
          std::string_view(piece.file->mapped() + piece.offset, piece.size));
  }
}

Status Prefetch(const Entry& entry) {
  TF_RETURN_IF_ERROR(entry.error);
  if (entry.elsewhere) return entry.elsewhere->Open(Workers());
  if (entry.derived) {
    for (const Entry* source : entry.derived->sources())
      TF_RETURN_IF_ERROR(Prefetch(*source));
  }
  if (entry.indexed != nullptr) {
    for (const Entry* part : entry.indexed->SearchParts())
      TF_RETURN_IF_ERROR(Prefetch(*part));
  }
  static constexpr uint64_t kStep = 32 << 20;
  const auto load = [pieces = entry.pieces] {
    for (const Piece& piece : pieces) {
      for (uint64_t at = 0; piece.file && at < piece.size; at += kStep)
        piece.file->Load(piece.offset + at, std::min(kStep, piece.size - at));
    }
  };
  // What cannot fit would only push itself out again.
  if (IsBeyondMemory(entry)) return OkStatus();
  if (StoredBytes(entry) > static_cast<int64_t>(kStep)) {
    StartThread(load);
    return OkStatus();
  }
  for (const Piece& piece : entry.pieces) {
    if (piece.file) piece.file->WillNeed(piece.offset, piece.size);
  }
  return OkStatus();
}

Status CheckHasRows(const Entry& entry) {
  TF_RETURN_IF_ERROR(entry.error);
  if (entry.shape.empty())
    return InvalidArgument(Describe(entry), " is a scalar, so it has no rows");
  if (entry.dtype == tensorflow::DT_VARIANT)
    return InvalidArgument(Describe(entry),
                           " holds variants, which can only be read whole");
  return OkStatus();
}

}  // namespace ckpt
