#include "cc/read/stored_rows.h"

#include <algorithm>

#include "cc/catalog/interleave.h"
#include "cc/read/piece_copy.h"
#include "cc/read/quantized.h"

namespace ckpt {
namespace {

// Pairs of a stored row and its position, sorted so that neighbours merge.
using SortedIds = std::vector<std::pair<int64_t, int64_t>>;

SortedIds Sorted(const Entry& entry, absl::Span<const int64_t> ids) {
  SortedIds sorted(ids.size());
  for (size_t i = 0; i < ids.size(); ++i)
    sorted[i] = {IsRow(ids[i], entry.shape[0]) ? StoredRow(entry, ids[i]) : -1,
                 i};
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
  const Dims sources = StridesOf(piece);
  int64_t corner = 0, targets = 1;
  for (size_t axis = axes.size(); axis > 0; --axis) {
    axes[axis - 1] = {piece.extent[axis], {sources[axis], targets}};
    corner += piece.start[axis] * targets;
    targets *= entry.shape[axis];
  }
  const Offsets stride{sources[0], targets};
  std::vector<Offsets> origins;
  origins.reserve(ids.size());
  for (const auto& [id, position] : ids)
    origins.push_back({(id - piece.start[0]) * stride.source,
                       position * stride.target + corner});
  return CopyFromPiece(entry, piece, origins, axes, out, workers, nullptr);
}

}  // namespace

Status CheckRowsStored(const Entry& entry, absl::Span<const int64_t> ids) {
  if (entry.error.ok() || entry.pieces.empty() || entry.shape.empty() ||
      entry.dtype == tensorflow::DT_VARIANT)
    return CheckHasRows(entry);
  for (const int64_t id : ids) {
    if (IsRow(id, entry.shape[0]))
      TF_RETURN_IF_ERROR(CheckStored(entry, SelectRows(entry, id, id + 1)));
  }
  return OkStatus();
}

Status StoredRows::CheckIds(absl::Span<const int64_t> ids) const {
  const auto bad = std::find_if(ids.begin(), ids.end(),
                                [&](int64_t id) { return !IsRow(id, rows()); });
  if (bad == ids.end()) return OkStatus();
  return InvalidArgument(Describe(entry_), ": id ", *bad, " (at position ",
                         bad - ids.begin(), ") is outside [0, ", rows(),
                         "); gather(ids, default=...) allows such ids, and "
                         "ckpt.add_rows makes room for them in a Keras weight");
}

std::optional<RowMap> StoredRows::Map(size_t count) const {
  if (entry_.elsewhere) return std::nullopt;
  if (const auto* lying =
          dynamic_cast<const RowsInPlace*>(entry_.derived.get()))
    return lying->Map(count);
  if (entry_.codes != nullptr || entry_.derived) return std::nullopt;
  if (const size_t share = count / entry_.pieces.size(); share > 0) {
    for (const Piece& piece : entry_.pieces) {
      if (piece.file) piece.file->ExpectRows(share);
    }
  }
  // Checking every piece must cost less than sorting the ids would.
  if (!entry_.error.ok() || HoldsBytes(dtype()) ||
      entry_.pieces.size() > 1 + count / 16 || row_bytes() >= kSmallReadBytes)
    return std::nullopt;
  RowMap map(rows(), row_bytes(), entry_.interleaved);
  for (const Piece& piece : entry_.pieces) {
    const bool whole_rows =
        NumElements(piece.extent) == piece.extent[0] * width();
    if (!piece.file || piece.big_endian || piece.strides || !whole_rows ||
        !piece.file->MappingPays())
      return std::nullopt;
    const std::optional<Revision> revision = DigestOf(piece).PassedRevision();
    if (!revision || revision->mapping_lost) return std::nullopt;
    map.Add(piece.start[0], piece.file->mapped() + piece.offset,
            piece.file.get(), *revision);
  }
  return map;
}

Status StoredRows::Copy(absl::Span<const int64_t> ids, void* out,
                        const Workers& workers) const {
  if (entry_.elsewhere) return entry_.elsewhere->Gather(ids, out, workers);
  if (entry_.derived) return entry_.derived->Gather(ids, out, workers);
  if (entry_.codes != nullptr)
    return GatherQuantized(entry_, ids, out, workers);
  const SortedIds sorted = Sorted(entry_, ids);
  std::vector<const Piece*> needed;
  for (const Piece& piece : entry_.pieces) {
    if (!IdsIn(piece, sorted).empty()) needed.push_back(&piece);
  }
  return workers.Waiting(IsRemote(entry_) ? 16 : 1)
      .ForEach(needed.size(), [&](int64_t i) {
        return About(entry_,
                     GatherFromPiece(entry_, *needed[i],
                                     IdsIn(*needed[i], sorted), out, workers));
      });
}

Status StoredRows::Prefetch(absl::Span<const int64_t> ids) const {
  TF_RETURN_IF_ERROR(CheckIds(ids));
  if (entry_.elsewhere) return OkStatus();
  // Only reading finds where a string lies.
  if (HoldsBytes(dtype()))
    return Gather(ids, Elements(dtype()).Resize(ids.size() * width()),
                  Workers());
  const SortedIds sorted = Sorted(entry_, ids);
  for (const Piece& piece : entry_.pieces) {
    if (!piece.file || piece.strides) continue;
    const uint64_t bytes = piece.size / piece.extent[0];
    for (const auto& [id, position] : IdsIn(piece, sorted))
      piece.file->WillNeed(piece.offset + (id - piece.start[0]) * bytes, bytes);
  }
  return OkStatus();
}

}  // namespace ckpt
