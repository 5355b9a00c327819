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

// Tells that small reads are waiting on the disk: they are slow, and the thread
// has slept, which a thread that merely lost its CPU has not. The caller then
// requests all the rest at once, instead of waiting for each in turn.
class ColdCacheDetector {
 public:
  // True at most once. Looks at the clock ever more rarely.
  bool TurnedCold(int64_t reads_done) {
    return reads_done >= next_check_ && Check(reads_done);
  }

  int64_t next_check() const { return next_check_; }

 private:
  static int64_t CountSleeps();
  bool Check(int64_t reads_done);

  const int64_t sleeps_ = CountSleeps();
  std::chrono::steady_clock::time_point last_time_ =
      std::chrono::steady_clock::now();
  int64_t last_reads_ = 0;
  int64_t next_check_ = 2;
};

}  // namespace ckpt

#endif  // CC_IO_RANGES_H_
