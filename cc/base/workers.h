#ifndef CC_BASE_WORKERS_H_
#define CC_BASE_WORKERS_H_

#include <cstdint>
#include <functional>

#include "absl/functional/function_ref.h"
#include "cc/base/status.h"

namespace ckpt {

// Threads that may help with a loop: TensorFlow's pool in a kernel. The default
// has none, and runs everything on the caller.
class Workers {
 public:
  using Schedule = std::function<void(std::function<void()>)>;

  Workers() = default;
  Workers(int threads, Schedule schedule)
      : threads_(threads), schedule_(std::move(schedule)) {}

  int threads() const { return threads_; }

  // Runs task(0) to task(count - 1), and returns the error of the lowest task
  // that failed. The caller works too and never waits for a helper to start,
  // so a busy pool or a nested call cannot deadlock.
  Status ForEach(int64_t count, absl::FunctionRef<Status(int64_t)> task) const;

  // As ForEach, over [0, size) in consecutive ranges of `grain` items.
  Status ForRanges(int64_t size, int64_t grain,
                   absl::FunctionRef<Status(int64_t, int64_t)> task) const;

 private:
  int threads_ = 1;
  Schedule schedule_;
};

}  // namespace ckpt

#endif  // CC_BASE_WORKERS_H_
