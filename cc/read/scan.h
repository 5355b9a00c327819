#ifndef CC_READ_SCAN_H_
#define CC_READ_SCAN_H_

// In-order passes over a tensor of any size, in bounded memory.

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "cc/read/slices.h"

namespace ckpt {

// Takes `count` elements, which are valid during the call.
using ChunkVisitor =
    absl::FunctionRef<Status(const void* elements, int64_t count)>;

// Visits the row-major tensor in chunks of a few megabytes. A checksum covers
// a whole piece, so damaged chunks may be visited before the error.
Status Scan(const Entry& entry, const Workers& workers, ChunkVisitor visit);

// Checks that the tensor can be read and that its checksums hold, by reading it
// now, whatever is remembered.
Status Verify(const Entry& entry, const Workers& workers);

// About how much a pass holds at once.
inline constexpr int64_t kChunkBytes = 4 << 20;

// When a scan of a whole tensor that has not been used before is checked: at
// its start, or by its own reads, with any error at its end.
enum class CheckTime { kAtStart, kAtEnd };

// Reads a selection in row-major order, a chunk at a time. Not thread-safe.
class Scanner {
 public:
  // With `max_elements`, where the chunks end depends only on that and on the
  // selection's shape. Otherwise each has a few megabytes, or one longer
  // string.
  Scanner(const Entry& entry, Selection selection,
          std::optional<int64_t> max_elements, CheckTime checked);

  // Chooses the next chunk, and returns its number of elements; 0 at the end.
  int64_t PlanNext();
  Status ReadNext(void* out, const Workers& workers);

 private:
  // The largest box from the next element on that has at most `size` elements.
  Selection BoxOf(int64_t size) const;

  const Entry& entry_;
  const Selection selection_;
  const int64_t max_elements_;
  const bool measures_text_;
  const bool takes_all_;
  const CheckTime checked_;
  int64_t next_ = 0;
  Selection planned_;
  ChecksumLedger ledger_;
};

}  // namespace ckpt

#endif  // CC_READ_SCAN_H_
