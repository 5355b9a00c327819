#ifndef CC_CATALOG_INTERLEAVE_H_
#define CC_CATALOG_INTERLEAVE_H_

#include "cc/catalog/entry.h"

namespace ckpt {

// The tensor as `partition_strategy="mod"` numbers its rows. Its pieces must be
// the partitions that TF1 makes: whole rows, and the longer ones first.
StatusOr<Entry> Interleaved(const Entry& entry);

// How many ranges of rows the pieces make.
int64_t CountPartitions(const Entry& entry);

// Where a row lies in stored order.
inline int64_t StoredRow(const Entry& entry, int64_t row) {
  const int64_t count = entry.pieces.size();
  return entry.interleaved ? entry.pieces[row % count].start[0] + row / count
                           : row;
}

}  // namespace ckpt

#endif  // CC_CATALOG_INTERLEAVE_H_
