#ifndef CC_READ_SLICES_H_
#define CC_READ_SLICES_H_

// The planner, which serves every read of every format. All of it is
// thread-safe. `out` is a row-major array of the entry's elements (see
// ElementSize), large enough for the result. Errors name the tensor.

#include <cstdint>
#include <vector>

#include "cc/base/workers.h"
#include "cc/catalog/checksums.h"
#include "cc/catalog/entry.h"

namespace ckpt {

// The indices start, start + step, ... of one axis. All lie within it.
struct Range {
  int64_t start;
  int64_t step;
  int64_t count;
};
using Selection = absl::InlinedVector<Range, 4>;

int64_t NumSelected(const Selection& selection);

Selection SelectAll(const Entry& entry);

// Whether the selection is the whole tensor, in order.
bool SelectsAll(const Entry& entry, const Selection& selection);

// Rows [begin, end) of a tensor that is not a scalar.
Selection SelectRows(const Entry& entry, int64_t begin, int64_t end);

// The entry's error, unless the slices that it still has hold all of
// `selection`.
Status CheckStored(const Entry& entry, const Selection& selection);

// At least the bytes of text in a selection of strings, for sizing a chunk. It
// leaves errors to the read that follows.
int64_t TextBytes(const Entry& entry, const Selection& selection);

// With `sums`, the selection must be one stretch of the row-major tensor, and
// its values count only once a ChecksumLedger and CheckFirstUse have passed.
Status ReadSelection(const Entry& entry, const Selection& selection, void* out,
                     const Workers& workers,
                     std::vector<PartialSum>* sums = nullptr);

// It checksums what it reads, and so is its own check.
Status ReadWhole(const Entry& entry, void* out, const Workers& workers);

// A slice that takes the whole tensor in order is a whole read.
Status ReadSlice(const Entry& entry, const Selection& selection, void* out,
                 const Workers& workers);

// Refuses what has no rows to read: unreadable entries, scalars and variants.
Status CheckHasRows(const Entry& entry);

// Maps what the page cache has of the tensor, so that its first reads are as
// fast as later ones.
void MapCachedPages(const Entry& entry);

// Starts loading the tensor, and any search index of it, into the page cache.
Status Prefetch(const Entry& entry);

// CheckFirstUse, on the machines that serve its rows.
Status CheckBeforeServing(const Entry& entry, const Workers& workers);

}  // namespace ckpt

#endif  // CC_READ_SLICES_H_
