// Locks for objects that a forked child goes on using. A plain mutex would stay
// locked there if another thread held it at the fork.
#ifndef CC_BASE_FORK_SAFE_H_
#define CC_BASE_FORK_SAFE_H_

#include <atomic>
#include <memory>
#include <mutex>

#include "absl/functional/function_ref.h"
#include "cc/base/status.h"

namespace ckpt {

// One lock for the process, which fork waits for. It guards data for a moment:
// never read a file or take another lock under it.
std::mutex& BriefMutex();

// Lets threads take turns at long work. In a forked child it is free, so it
// must guard no data.
class Turn {
 public:
  void lock();
  // The same, unless `stop` fails, which it asks now and then while it waits.
  Status Take(absl::FunctionRef<Status()> stop);
  void unlock();

 private:
  // The process whose thread has the turn, or 0.
  std::atomic<int32_t> holder_{0};
};

// A value that is made on first use. Later uses take no lock.
template <typename T>
class Lazy {
 public:
  ~Lazy() { delete value_.load(); }

  // An error is not remembered, so the next call tries again.
  StatusOr<const T*> Get(absl::FunctionRef<StatusOr<T>()> make) const {
    if (const T* value = value_) return value;
    std::lock_guard lock(turn_);
    if (value_ == nullptr) {
      TF_ASSIGN_OR_RETURN(T made, make());
      value_ = new T(std::move(made));
    }
    return value_.load();
  }

  bool ready() const { return value_ != nullptr; }

  // Only after Get has succeeded.
  const T* operator->() const { return value_; }

 private:
  mutable Turn turn_;
  mutable std::atomic<const T*> value_{nullptr};
};

}  // namespace ckpt

#endif  // CC_BASE_FORK_SAFE_H_
