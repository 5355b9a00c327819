#include "cc/catalog/checksums.h"

#include "cc/base/crc32c.h"

namespace ckpt {

Status ChecksumLedger::Add(const Entry& entry,
                           const std::vector<Digest>& digests) {
  for (const Digest& digest : digests) {
    const auto before = unfinished_.extract(digest.piece);
    uint32_t crc = digest.crc;
    if (digest.first_element > 0) {
      if (!before || before.mapped().end_element != digest.first_element)
        continue;
      crc = ConcatCrc(before.mapped().crc, digest.crc, digest.bytes);
    }
    const Piece& piece = entry.pieces[digest.piece];
    if (digest.end_element < NumElements(piece.extent)) {
      unfinished_[digest.piece] = {digest.end_element, crc};
    } else if (crc != *piece.crc) {
      return DataLoss(Describe(entry), ": the ", piece.size,
                      " bytes at offset ", piece.offset, " of ",
                      Quote(piece.file->path()), " have checksum ",
                      absl::Hex(crc), ", expected ", absl::Hex(*piece.crc),
                      "; verify=False reads them anyway");
    }
  }
  return OkStatus();
}

std::vector<int64_t> ChecksumLedger::Save() const {
  std::vector<int64_t> saved;
  for (const auto& [piece, progress] : unfinished_)
    saved.insert(saved.end(), {piece, progress.end_element, progress.crc});
  return saved;
}

void ChecksumLedger::Restore(absl::Span<const int64_t> saved) {
  unfinished_.clear();
  for (size_t i = 0; i + 2 < saved.size(); i += 3)
    unfinished_[saved[i]] = {saved[i + 1], static_cast<uint32_t>(saved[i + 2])};
}

}  // namespace ckpt
