#ifndef CC_CATALOG_STRING_LAYOUT_H_
#define CC_CATALOG_STRING_LAYOUT_H_

// How a V2 bundle stores a string tensor:
//
//   varint-length...  u32-checksum-of-lengths  bytes...
//
// Checksums cover each length as a u32 (a u64 if it needs one), not as a
// varint. The piece's checksum runs on over the stored u32 and the bytes.

#include <string>
#include <vector>

#include "cc/base/fork_safe.h"
#include "cc/catalog/entry.h"
#include "cc/io/ranges.h"

namespace ckpt {

// Finds the strings of one piece. The first use scans and verifies the lengths,
// keeping a mark every 64 strings; later uses take no lock.
class StringLayout {
 public:
  // `ends` stores where each string ends in the text, as uint32 or uint64.
  // Strings can then be found at once.
  explicit StringLayout(std::shared_ptr<const Piece> ends = nullptr)
      : ends_(std::move(ends)) {}

  // With `ends`, it scans only for a read that will be verified.
  Status Prepare(const Piece& piece, bool for_checksums = true);

  // The file range of each of `elements`. Needs Prepare.
  StatusOr<std::vector<ByteRange>> Locate(
      const Piece& piece, absl::Span<const int64_t> elements) const;

  // The piece's checksum just before the strings' bytes. Needs Prepare.
  uint32_t header_crc() const { return scanned_->header_crc; }
  // The same and where those bytes start, from the file as it is then.
  static decltype(Region::lead) LeadOf(const Piece& piece);

  // Null unless they are stored.
  const Piece* ends() const { return ends_.get(); }

 private:
  struct Mark {
    uint64_t length_offset;
    uint64_t bytes_before;
  };

  struct Scanned {
    std::vector<Mark> marks;  // And one for the end.
    uint32_t header_crc;

    uint64_t text_offset() const { return marks.back().length_offset + 4; }
  };

  static StatusOr<Scanned> Scan(const Piece& piece);

  StatusOr<std::vector<ByteRange>> LocateByEnds(
      const Piece& piece, absl::Span<const int64_t> elements) const;

  const std::shared_ptr<const Piece> ends_;
  Lazy<Scanned> scanned_;
};
// Appends the varint lengths of `strings` to `out`, and extends `crc`.
void AppendLengths(absl::Span<const tstring> strings, std::string& out,
                   uint32_t& crc);

// Lays out strings in memory, one by one.
class StringsEncoder {
 public:
  void Add(std::string_view text);
  std::string Finish() &&;

 private:
  std::string lengths_, text_;
  uint32_t crc_ = 0;
};

// Appends the masked `crc` to `out`, and extends `crc` over those four bytes.
void AppendChecksum(std::string& out, uint32_t& crc);

}  // namespace ckpt

#endif  // CC_CATALOG_STRING_LAYOUT_H_
