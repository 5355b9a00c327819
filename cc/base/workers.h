#ifndef CC_BASE_WORKERS_H_
#define CC_BASE_WORKERS_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "absl/functional/function_ref.h"
#include "cc/base/status.h"

namespace ckpt {

// Runs `work` on a thread of its own, or not at all if none can be started.
void StartThread(std::function<void()> work);

// Threads that may help with a loop: TensorFlow's pool in a kernel. The default
// has none, and runs everything on the caller.
class Workers {
 public:
  using Schedule = std::function<void(std::function<void()>)>;

  Workers() = default;
  Workers(int threads, Schedule schedule)
      : threads_(threads), schedule_(std::move(schedule)) {}

  int threads() const { return threads_; }

  // Ends loops with the error of `stop`, which the thread that runs a loop asks
  // between tasks, once every 50 ms. A shorter call never asks.
  Workers StoppedBy(std::function<Status()> stop) &&;
  // The same question, for a long loop that is not one of these.
  Status CheckStop() const;

  // For work that must not end halfway.
  Workers Unstoppable() const { return Workers(threads_, schedule_); }

  // For tasks that mostly wait for a disk or a network: so many threads, each
  // started when it is needed.
  Workers Waiting(int threads) const;

  // Runs `work`, and after it each check that it has passed to CheckOnce. In a
  // nested call, they wait for the end of the outer one.
  Status CheckingAtEnd(absl::FunctionRef<Status(const Workers&)> work) const;
  // Runs `check` now, or in the call above once for each `subject`.
  Status CheckOnce(const void* subject, std::function<Status()> check) const;

  // Runs task(0) to task(count - 1), and returns the error of the lowest task
  // that failed. The caller works too and never waits for a helper to start,
  // so a busy pool or a nested call cannot deadlock.
  Status ForEach(int64_t count, absl::FunctionRef<Status(int64_t)> task) const;

  // As ForEach, over [0, size) in consecutive ranges of `grain` items.
  Status ForRanges(int64_t size, int64_t grain,
                   absl::FunctionRef<Status(int64_t, int64_t)> task) const;

  // As ForRanges, for tasks that take a while to get going. They have up to
  // eight grains, and the last ones have one, so that the threads end together.
  Status ForShrinkingRanges(
      int64_t size, int64_t grain,
      absl::FunctionRef<Status(int64_t, int64_t)> task) const;

 private:
  struct Stop {
    std::function<Status()> ask;
    std::atomic<std::chrono::steady_clock::time_point> next_time;
  };

  struct Checks {
    std::mutex mutex;
    std::map<const void*, std::function<Status()>> pending;
  };

  Checks* checks_ = nullptr;
  int threads_ = 1;
  Schedule schedule_;
  std::shared_ptr<Stop> stop_;
};

// Waits without sleeping, for about as long as waking a thread can take.
void AwaitBriefly(absl::FunctionRef<bool()> ready);

}  // namespace ckpt

#endif  // CC_BASE_WORKERS_H_
