// Connects the pieces of a tensor to the digests of their files.
#ifndef CC_CATALOG_CHECKSUMS_H_
#define CC_CATALOG_CHECKSUMS_H_

#include <cstdint>
#include <map>
#include <vector>

#include "cc/catalog/entry.h"

namespace ckpt {

// For a piece that lies in a file, and holds no variants.
const Digest& DigestOf(const Piece& piece);

// Makes the checks that a first use of the tensor would, or of its stored rows
// from `begin` to before `end`. Errors name it.
Status CheckFirstUse(const Entry& entry, const Workers& workers,
                     int64_t begin = 0, int64_t end = INT64_MAX);
// Succeeds if its bytes are right now, also after they have been used.
Status CheckNow(const Entry& entry, const Workers& workers);

// The checksum of a stretch of one piece, taken as it was read.
struct PartialSum {
  int64_t piece;
  int64_t first_element;
  int64_t end_element;
  uint64_t bytes;
  uint32_t crc;
};

// Joins the sums of an in-order read of one tensor, so that it counts as the
// check of each piece that it reads without gaps. Not thread-safe.
class ChecksumLedger {
 public:
  Status Add(const Entry& entry, const std::vector<PartialSum>& sums);

 private:
  struct Progress {
    int64_t end_element;
    uint32_t crc;
  };
  std::map<int64_t, Progress> unfinished_;
};

}  // namespace ckpt

#endif  // CC_CATALOG_CHECKSUMS_H_
