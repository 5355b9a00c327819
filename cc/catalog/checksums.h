#ifndef CC_CATALOG_CHECKSUMS_H_
#define CC_CATALOG_CHECKSUMS_H_

#include <cstdint>
#include <map>
#include <vector>

#include "cc/catalog/entry.h"

namespace ckpt {

// The checksum of a stretch of one piece, taken as it was read.
struct Digest {
  int64_t piece;
  int64_t first_element;
  int64_t end_element;
  uint64_t bytes;
  uint32_t crc;
};

// Joins the digests of an in-order pass over one tensor, and checks each piece
// as its end goes by. A piece that is entered in the middle, or read with gaps,
// cannot be checked and is passed over. Not thread-safe.
class ChecksumLedger {
 public:
  Status Add(const Entry& entry, const std::vector<Digest>& digests);

  // The unfinished pieces as numbers, for an iterator's saved state.
  std::vector<int64_t> Save() const;
  void Restore(absl::Span<const int64_t> saved);

 private:
  struct Progress {
    int64_t end_element;
    uint32_t crc;
  };
  std::map<int64_t, Progress> unfinished_;
};

}  // namespace ckpt

#endif  // CC_CATALOG_CHECKSUMS_H_
