#include "cc/catalog/unchanged.h"

#include "cc/base/crc32c.h"
#include "cc/catalog/string_layout.h"
#include "cc/io/ranges.h"

namespace ckpt {
namespace {

StatusOr<bool> ChecksumHolds(const Piece& piece, const Workers& workers) {
  uint32_t crc = 0;
  uint64_t begin = piece.offset;
  if (piece.strings) {
    StringLayout fresh;
    const Status status = fresh.Prepare(piece);
    if (absl::IsDataLoss(status)) return false;
    TF_RETURN_IF_ERROR(status);
    crc = fresh.header_crc();
    begin = fresh.text_offset();
  }
  const int64_t size = piece.offset + piece.size - begin,
                step = ReadBytes(*piece.file);
  std::vector<uint32_t> parts((size + step - 1) / step);
  TF_RETURN_IF_ERROR(
      workers.ForRanges(size, step, [&](int64_t from, int64_t to) -> Status {
        TF_ASSIGN_OR_RETURN(const std::string bytes,
                            piece.file->ReadString(begin + from, to - from));
        parts[from / step] = ExtendCrc(0, bytes);
        return OkStatus();
      }));
  for (int64_t at = 0; at < size; at += step)
    crc = ConcatCrc(crc, parts[at / step], std::min(step, size - at));
  return crc == piece.crc;
}

// Empty where only the checksum can tell.
std::optional<bool> PlainlyUnchanged(const Piece& piece,
                                     const Revision& revision) {
  if (revision.id == 0) return true;
  if (!piece.crc) return !revision.modified;
  return piece.file->verdicts().Find(piece.offset, revision);
}

Status CheckUnchanged(const Piece& piece, const Revision& revision,
                      const Workers& workers) {
  std::optional<bool> same = PlainlyUnchanged(piece, revision);
  if (!same) {
    TF_ASSIGN_OR_RETURN(
        same, piece.file->verdicts().FindOrJudge(piece.offset, revision, [&] {
          return ChecksumHolds(piece, workers);
        }));
  }
  return *same ? OkStatus() : piece.file->Changed();
}

Status ReadPiecesUnchanged(absl::Span<const Piece* const> pieces,
                           bool needs_mapping, const Workers& workers,
                           absl::FunctionRef<Status()> read) {
  const File& file = *pieces[0]->file;
  // A remote file has no later revisions, so one request at the end is enough.
  if (file.remote()) {
    const Status status = read();
    if (IsPassing(status)) return status;
    TF_RETURN_IF_ERROR(workers.CheckOnce(
        &file, [held = pieces[0]->file] { return held->CheckIntact(); }));
    return status;
  }
  TF_ASSIGN_OR_RETURN(Revision before, file.CurrentRevision());
  for (int attempt = 0; attempt < 3; ++attempt) {
    if (needs_mapping && before.mapping_lost) break;
    for (const Piece* piece : pieces)
      TF_RETURN_IF_ERROR(CheckUnchanged(*piece, before, workers));
    const Status status = read();
    if (absl::IsCancelled(status)) return status;
    TF_ASSIGN_OR_RETURN(const Revision after, file.CurrentRevision());
    if (std::exchange(before, after) == after) return status;
  }
  return file.Changed();
}

}  // namespace

Status ReadUnchanged(const Piece& piece, const Workers& workers,
                     absl::FunctionRef<Status()> read) {
  return ReadPiecesUnchanged({&piece}, /*needs_mapping=*/false, workers, read);
}

Status ReadMappedUnchanged(absl::Span<const Piece* const> pieces,
                           const Workers& workers,
                           absl::FunctionRef<Status()> read) {
  return ReadPiecesUnchanged(pieces, /*needs_mapping=*/true, workers, read);
}

std::optional<Revision> UnchangedRevision(const Piece& piece) {
  const StatusOr<Revision> revision = piece.file->CurrentRevision();
  if (revision.ok() && PlainlyUnchanged(piece, *revision).value_or(false))
    return *revision;
  return std::nullopt;
}

}  // namespace ckpt
