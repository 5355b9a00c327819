#include "cc/base/workers.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <new>
#include <system_error>
#include <thread>

#include "absl/container/inlined_vector.h"

namespace ckpt {
namespace {

using Task = absl::FunctionRef<Status(int64_t)>;

constexpr std::chrono::milliseconds kStopInterval(50);

// `caller` is set on the thread that started the loop.
Status RunTask(Task task, int64_t index, const Workers* caller) {
  try {
    if (caller != nullptr) TF_RETURN_IF_ERROR(caller->CheckStop());
    return task(index);
  } catch (const std::bad_alloc&) {
    return PastLimit("out of memory");
  }
}

// Shared with helpers, which may start after the loop has ended. They then
// claim nothing, so they never touch the caller's `task` or `schedule`.
class Loop : public std::enable_shared_from_this<Loop> {
 public:
  Loop(int64_t count, Task task, int threads, const Workers::Schedule& schedule)
      : count_(count),
        task_(task),
        threads_(threads),
        schedule_(schedule),
        first_failed_(count) {}

  void AskForHelper() try {
    schedule_([loop = shared_from_this()] { loop->Work(); });
  } catch (const std::bad_alloc&) {
    // The loop ends without it.
  }

  void Work(const Workers* caller = nullptr) {
    // Of a helper and its replacement, the later one leaves.
    if (++started_ > threads_ && caller == nullptr) return;
    int64_t claimed = 0;
    for (int64_t index; (index = next_++) < count_; ++claimed) {
      if (index > first_failed_) continue;
      if (claimed == 1) ReplaceMissingThread();
      if (Status status = RunTask(task_, index, caller); !status.ok()) {
        std::lock_guard lock(mutex_);
        if (index < first_failed_) {
          first_failed_ = index;
          error_ = std::move(status);
        }
      }
    }
    std::lock_guard lock(mutex_);
    finished_ += claimed;
    if (finished_ == count_) all_finished_.notify_one();
  }

  Status Wait() {
    // The last task usually ends sooner than a sleeping thread could be woken.
    AwaitBriefly([&] { return finished_ == count_; });
    std::unique_lock lock(mutex_);
    all_finished_.wait(lock, [&] { return finished_ == count_; });
    return std::move(error_);
  }

 private:
  // Linux may wake a helper on its caller's core, where one of them then waits
  // for milliseconds beside an idle core. A thread woken later finds that core.
  void ReplaceMissingThread() {
    if (started_ < threads_ && !replaced_.exchange(true)) AskForHelper();
  }

  const int64_t count_;
  const Task task_;
  const int threads_;
  const Workers::Schedule& schedule_;
  std::atomic<int> started_{0};
  std::atomic<bool> replaced_{false};
  std::atomic<int64_t> next_{0};
  std::atomic<int64_t> first_failed_;
  std::mutex mutex_;
  std::condition_variable all_finished_;
  std::atomic<int64_t> finished_{0};
  Status error_;
};

}  // namespace

Workers Workers::StoppedBy(std::function<Status()> stop) && {
  stop_ = std::make_shared<Stop>();
  stop_->ask = std::move(stop);
  stop_->next_time = std::chrono::steady_clock::now() + kStopInterval;
  return std::move(*this);
}

Status Workers::CheckStop() const {
  if (stop_ == nullptr) return OkStatus();
  const auto now = std::chrono::steady_clock::now();
  if (now < stop_->next_time.load()) return OkStatus();
  stop_->next_time = now + kStopInterval;
  return stop_->ask();
}

void AwaitBriefly(absl::FunctionRef<bool()> ready) {
  const auto patience =
      std::chrono::steady_clock::now() + std::chrono::microseconds(200);
  while (!ready() && std::chrono::steady_clock::now() < patience)
    std::this_thread::yield();
}

void StartThread(std::function<void()> work) {
  try {
    std::thread(std::move(work)).detach();
  } catch (const std::system_error&) {
  }
}

Workers Workers::Waiting(int threads) const {
  Workers waiting = *this;
  waiting.threads_ = threads;
  waiting.schedule_ = StartThread;
  return waiting;
}

Status Workers::CheckingAtEnd(
    absl::FunctionRef<Status(const Workers&)> work) const {
  if (checks_ != nullptr) return work(*this);
  Checks checks;
  Workers inner = *this;
  inner.checks_ = &checks;
  const Status status = work(inner);
  // A failed check explains whatever else went wrong.
  for (const auto& [subject, check] : checks.pending)
    TF_RETURN_IF_ERROR(check());
  return status;
}

Status Workers::CheckOnce(const void* subject,
                          std::function<Status()> check) const {
  if (checks_ == nullptr) return check();
  std::lock_guard lock(checks_->mutex);
  checks_->pending.try_emplace(subject, std::move(check));
  return OkStatus();
}

Status Workers::ForEach(int64_t count, Task task) const {
  const int64_t helpers = std::min<int64_t>(threads_, count) - 1;
  if (helpers <= 0) {
    for (int64_t index = 0; index < count; ++index)
      TF_RETURN_IF_ERROR(RunTask(task, index, this));
    return OkStatus();
  }
  auto loop = std::make_shared<Loop>(count, task, helpers + 1, schedule_);
  for (int64_t i = 0; i < helpers; ++i) loop->AskForHelper();
  loop->Work(this);
  return loop->Wait();
}

Status Workers::ForRanges(
    int64_t size, int64_t grain,
    absl::FunctionRef<Status(int64_t, int64_t)> task) const {
  grain = std::max<int64_t>(grain, 1);
  return ForEach(size / grain + (size % grain != 0), [&](int64_t index) {
    const int64_t begin = index * grain;
    return task(begin, begin + std::min(grain, size - begin));
  });
}

Status Workers::ForShrinkingRanges(
    int64_t size, int64_t grain,
    absl::FunctionRef<Status(int64_t, int64_t)> task) const {
  grain = std::max<int64_t>(grain, 1);
  absl::InlinedVector<int64_t, 32> cuts = {0};
  for (int64_t at = 0; at < size; cuts.push_back(std::min(at, size)))
    at +=
        std::clamp((size - at) / (2 * std::max(threads_, 1)), grain, 8 * grain);
  return ForEach(cuts.size() - 1, [&](int64_t index) {
    return task(cuts[index], cuts[index + 1]);
  });
}

}  // namespace ckpt
