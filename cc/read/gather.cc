// The row reads declared in read.h.

#include <algorithm>
#include <cstring>

#include "cc/base/buffer.h"
#include "cc/io/ranges.h"
#include "cc/read/piece_copy.h"
#include "cc/read/slices.h"

namespace ckpt {
namespace {

bool IsRow(int64_t id, int64_t rows) {
  return static_cast<uint64_t>(id) < static_cast<uint64_t>(rows);
}

Status CheckIds(const Entry& entry, absl::Span<const int64_t> ids) {
  const int64_t rows = entry.shape[0];
  const auto bad = std::find_if(ids.begin(), ids.end(),
                                [&](int64_t id) { return !IsRow(id, rows); });
  if (bad == ids.end()) return OkStatus();
  return InvalidArgument(Describe(entry), ": id ", *bad, " (at position ",
                         bad - ids.begin(), ") is outside [0, ", rows,
                         "); gather(ids, default=...) allows such ids");
}

// The fast path: every row lies whole and ready in some mapping.
class MappedRows {
 public:
  // Checking every piece must cost less than sorting the ids would.
  static bool Suits(const Entry& entry, size_t ids) {
    if (HoldsBytes(entry.dtype) || entry.pieces.size() > 1 + ids / 16)
      return false;
    const int64_t row_elements = RowElements(entry);
    return row_elements * static_cast<int64_t>(ElementSize(entry.dtype)) <
               kSmallReadBytes &&
           std::all_of(
               entry.pieces.begin(), entry.pieces.end(),
               [&](const Piece& piece) {
                 return piece.file && !piece.big_endian &&
                        NumElements(piece.extent) ==
                            piece.extent[0] * row_elements &&
                        piece.file->MappingPays() &&
                        piece.file->CheckIntact().ok();
               });
  }

  explicit MappedRows(const Entry& entry)
      : entry_(entry),
        rows_(entry.shape[0]),
        row_bytes_(RowElements(entry) * ElementSize(entry.dtype)) {
    for (const Piece& piece : entry.pieces) {
      first_rows_.push_back(piece.start[0]);
      data_.push_back(piece.file->mapped() + piece.offset);
    }
  }

  Status Gather(absl::Span<const int64_t> ids, char* out,
                const Workers& workers) const {
    const int64_t grain =
        std::clamp<int64_t>((512 << 10) / row_bytes_, 64, 1024);
    return workers.ForRanges(
        ids.size(), grain, [&](int64_t begin, int64_t end) {
          Copy(ids.subspan(begin, end - begin), out + begin * row_bytes_);
          return OkStatus();
        });
  }

 private:
  size_t PieceOf(int64_t id) const {
    // Branch-free, since the ids are random.
    size_t found = 0;
    for (size_t size = first_rows_.size(); size > 1; size -= size / 2)
      found += first_rows_[found + size / 2] <= id ? size / 2 : 0;
    return found;
  }

  const char* Row(int64_t id) const {
    if (!IsRow(id, rows_)) return nullptr;
    const size_t piece = PieceOf(id);
    return data_[piece] + (id - first_rows_[piece]) * row_bytes_;
  }

  void Copy(absl::Span<const int64_t> ids, char* out) const {
    constexpr size_t kAhead = 64;
    // That many rows would crowd the first-level cache.
    constexpr int kToL2 = 2;
    const int64_t prefetched = std::min<int64_t>(row_bytes_, 512);
    const char* upcoming[kAhead];
    ColdCacheDetector detector;
    for (size_t i = 0; i < ids.size() + kAhead; ++i) {
      const char*& row = upcoming[i % kAhead];
      if (i >= kAhead) {
        const size_t done = i - kAhead;
        if (detector.TurnedCold(done)) Request(ids.subspan(done));
        if (row != nullptr)
          std::memcpy(out + done * row_bytes_, row, row_bytes_);
      }
      row = i < ids.size() ? Row(ids[i]) : nullptr;
      if (row == nullptr) continue;
      for (int64_t at = 0; at < prefetched; at += 64)
        __builtin_prefetch(row + at, 0, kToL2);
      __builtin_prefetch(row + prefetched - 1, 0, kToL2);
    }
  }

  void Request(absl::Span<const int64_t> ids) const {
    for (int64_t id : ids) {
      if (!IsRow(id, rows_)) continue;
      const File& file = *entry_.pieces[PieceOf(id)].file;
      file.WillNeed(Row(id) - file.mapped(), row_bytes_);
    }
  }

  const Entry& entry_;
  const int64_t rows_;
  const int64_t row_bytes_;
  absl::InlinedVector<int64_t, 4> first_rows_;
  absl::InlinedVector<const char*, 4> data_;
};

// Pairs of an id and its position, sorted so that neighbours merge.
using SortedIds = std::vector<std::pair<int64_t, int64_t>>;

SortedIds Sorted(absl::Span<const int64_t> ids) {
  SortedIds sorted(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) sorted[i] = {ids[i], i};
  std::sort(sorted.begin(), sorted.end());
  return sorted;
}

absl::Span<const SortedIds::value_type> IdsIn(const Piece& piece,
                                              const SortedIds& ids) {
  const auto position = [&](int64_t row) {
    return std::lower_bound(ids.begin(), ids.end(),
                            SortedIds::value_type(row, 0)) -
           ids.begin();
  };
  return {ids.data() + position(piece.start[0]),
          static_cast<size_t>(position(piece.start[0] + piece.extent[0]) -
                              position(piece.start[0]))};
}

Status GatherFromPiece(const Entry& entry, const Piece& piece,
                       absl::Span<const SortedIds::value_type> ids, void* out,
                       const Workers& workers) {
  absl::InlinedVector<Axis, 4> axes(entry.shape.size() - 1);
  Offsets stride{1, 1};
  int64_t corner = 0;
  for (size_t axis = axes.size(); axis > 0; --axis) {
    axes[axis - 1] = {piece.extent[axis], stride};
    corner += piece.start[axis] * stride.target;
    stride = {stride.source * piece.extent[axis],
              stride.target * entry.shape[axis]};
  }
  std::vector<Offsets> origins;
  origins.reserve(ids.size());
  for (const auto& [id, position] : ids)
    origins.push_back({(id - piece.start[0]) * stride.source,
                       position * stride.target + corner});
  return CopyFromPiece(entry, piece, origins, axes, out, workers, nullptr);
}

}  // namespace

Status Gather(const Entry& entry, absl::Span<const int64_t> ids,
              bool skip_invalid, void* out, const Workers& workers) {
  TF_RETURN_IF_ERROR(CheckHasRows(entry));
  if (!skip_invalid) TF_RETURN_IF_ERROR(CheckIds(entry, ids));
  if (entry.pieces.empty() || ids.empty()) return OkStatus();
  AdviseHugePages(out,
                  ids.size() * RowElements(entry) * ElementSize(entry.dtype));
  if (const size_t share = ids.size() / entry.pieces.size(); share > 0) {
    for (const Piece& piece : entry.pieces) {
      if (piece.file) piece.file->ExpectRows(share);
    }
  }
  if (MappedRows::Suits(entry, ids.size()))
    return MappedRows(entry).Gather(ids, static_cast<char*>(out), workers);

  const SortedIds sorted = Sorted(ids);
  for (const Piece& piece : entry.pieces) {
    if (const auto held = IdsIn(piece, sorted); !held.empty())
      TF_RETURN_IF_ERROR(
          About(entry, GatherFromPiece(entry, piece, held, out, workers)));
  }
  return OkStatus();
}

Status Prefetch(const Entry& entry) {
  TF_RETURN_IF_ERROR(entry.error);
  for (const Piece& piece : entry.pieces) {
    if (piece.file) piece.file->WillNeed(piece.offset, piece.size);
  }
  return OkStatus();
}

Status Prefetch(const Entry& entry, absl::Span<const int64_t> ids) {
  TF_RETURN_IF_ERROR(CheckHasRows(entry));
  TF_RETURN_IF_ERROR(CheckIds(entry, ids));
  // Only reading finds where a string lies.
  if (HoldsBytes(entry.dtype))
    return Gather(entry, ids, false,
                  Elements(entry.dtype).Resize(ids.size() * RowElements(entry)),
                  Workers());
  const SortedIds sorted = Sorted(ids);
  for (const Piece& piece : entry.pieces) {
    if (!piece.file) continue;
    const uint64_t row_bytes = piece.size / piece.extent[0];
    for (const auto& [id, position] : IdsIn(piece, sorted))
      piece.file->WillNeed(piece.offset + (id - piece.start[0]) * row_bytes,
                           row_bytes);
  }
  return OkStatus();
}

}  // namespace ckpt
