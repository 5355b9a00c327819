#include "cc/catalog/checksums.h"

#include "cc/base/crc32c.h"
#include "cc/catalog/string_layout.h"

namespace ckpt {
namespace {

// Variants and what is decoded are checked whenever they are read.
Status VisitDigests(const Entry& entry, int64_t begin, int64_t end,
                    absl::FunctionRef<Status(const Digest&)> visit) {
  if (entry.derived) {
    for (const Entry* source : entry.derived->sources())
      TF_RETURN_IF_ERROR(VisitDigests(*source, 0, INT64_MAX, visit));
  }
  for (const Piece& piece : entry.pieces) {
    const bool wanted =
        piece.start.empty() ||
        (piece.start[0] < end && begin < piece.start[0] + piece.extent[0]);
    if (wanted && piece.file && entry.dtype != tensorflow::DT_VARIANT)
      TF_RETURN_IF_ERROR(About(entry, visit(DigestOf(piece))));
  }
  return OkStatus();
}

}  // namespace

const Digest& DigestOf(const Piece& piece) {
  if (const Digest* known = piece.digest) return *known;
  Region region{piece.offset, piece.size, Region::kCrc32c, piece.crc};
  if (piece.strings && piece.crc) {
    region.kind = Region::kBundleStrings;
    region.lead = StringLayout::LeadOf(piece);
  }
  const Digest& digest = piece.file->digests().Of(std::move(region));
  piece.digest.store(&digest);
  return digest;
}

Status CheckFirstUse(const Entry& entry, const Workers& workers, int64_t begin,
                     int64_t end) {
  return VisitDigests(entry, begin, end, [&](const Digest& digest) {
    return digest.CheckFirstUse(workers);
  });
}

Status CheckNow(const Entry& entry, const Workers& workers) {
  return VisitDigests(entry, 0, INT64_MAX, [&](const Digest& digest) {
    return digest.Check(workers);
  });
}

Status ChecksumLedger::Add(const Entry& entry,
                           const std::vector<PartialSum>& sums) {
  for (const PartialSum& sum : sums) {
    const auto before = unfinished_.extract(sum.piece);
    uint32_t crc = sum.crc;
    if (sum.first_element > 0) {
      if (!before || before.mapped().end_element != sum.first_element) continue;
      crc = ConcatCrc(before.mapped().crc, sum.crc, sum.bytes);
    }
    const Piece& piece = entry.pieces[sum.piece];
    if (sum.end_element < NumElements(piece.extent)) {
      unfinished_[sum.piece] = {sum.end_element, crc};
    } else {
      TF_RETURN_IF_ERROR(About(entry, DigestOf(piece).Conclude(crc)));
    }
  }
  return OkStatus();
}

}  // namespace ckpt
