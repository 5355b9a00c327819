#ifndef CC_READ_SCAN_H_
#define CC_READ_SCAN_H_

// In-order passes over a tensor of any size, in bounded memory.

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "cc/read/slices.h"

namespace ckpt {

// Takes `count` elements, which are valid during the call.
using ChunkVisitor =
    absl::FunctionRef<Status(const void* elements, int64_t count)>;

// Visits the row-major tensor in chunks of a few megabytes. A checksum covers
// a whole piece, so damaged chunks may be visited before the error.
Status Scan(const Entry& entry, bool verify, const Workers& workers,
            ChunkVisitor visit);

// Checks that the tensor can be read and that its checksums hold.
Status Verify(const Entry& entry, const Workers& workers);

// Reads a selection in row-major order, a chunk at a time. Where the chunks end
// depends only on the selection's shape and `max_elements`. Not thread-safe.
class Scanner {
 public:
  // `verify` has an effect only where the whole tensor is selected in order.
  Scanner(const Entry& entry, Selection selection, int64_t max_elements,
          bool verify);

  // Elements in the next chunk; 0 at the end.
  int64_t next_size() const;

  Status ReadNext(void* out, const Workers& workers);

 private:
  Selection NextChunk() const;

  const Entry& entry_;
  const Selection selection_;
  bool verify_;
  // Chunks hold one index of the axes before `axis_`, `step_` of that one, and
  // all of the rest.
  size_t axis_ = 0;
  int64_t step_ = 1;
  int64_t chunks_ = 1;
  int64_t next_ = 0;
  ChecksumLedger ledger_;
};

// How many of the tensor's elements make a chunk of a few megabytes.
int64_t ChunkElements(const Entry& entry);

}  // namespace ckpt

#endif  // CC_READ_SCAN_H_
