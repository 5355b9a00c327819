#ifndef CC_IO_RANGES_H_
#define CC_IO_RANGES_H_

#include <chrono>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "cc/io/file.h"

namespace ckpt {

struct ByteRange {
  uint64_t offset;
  uint64_t size;
};

// How much to read at once. Local reads stay within the CPU's cache.
inline int64_t ReadBytes(const File& file) {
  return file.remote() ? 8 << 20 : file.uncached() ? 1 << 20 : 256 << 10;
}

// Ranges closer than this are cheaper to read as one.
inline int64_t MergeBytes(const File& file) {
  return file.remote() ? 256 << 10 : 4 << 10;
}

// Calls visit(i, bytes) for each range in turn, merging neighbours into one
// read. Ascending offsets merge best. `bytes` is valid during the call.
Status VisitRanges(const File& file, absl::Span<const ByteRange> ranges,
                   absl::FunctionRef<Status(size_t, const char*)> visit);

// Tells from the clock that small reads are waiting on the disk. The caller
// then requests all the rest at once, instead of waiting for each in turn.
class ColdCacheDetector {
 public:
  // True at most once. Looks at the clock ever more rarely.
  bool TurnedCold(int64_t reads_done) {
    if (reads_done < next_check_) return false;
    const auto now = std::chrono::steady_clock::now();
    const bool cold =
        now - last_time_ >
        std::chrono::microseconds(40 + 5 * (reads_done - last_reads_));
    last_time_ = now;
    last_reads_ = reads_done;
    next_check_ = cold ? INT64_MAX : reads_done * 4;
    return cold;
  }

  int64_t next_check() const { return next_check_; }

 private:
  std::chrono::steady_clock::time_point last_time_ =
      std::chrono::steady_clock::now();
  int64_t last_reads_ = 0;
  int64_t next_check_ = 2;
};

}  // namespace ckpt

#endif  // CC_IO_RANGES_H_
