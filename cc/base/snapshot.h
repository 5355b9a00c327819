#ifndef CC_BASE_SNAPSHOT_H_
#define CC_BASE_SNAPSHOT_H_

#include <atomic>
#include <forward_list>
#include <memory>
#include <mutex>

#include "absl/functional/function_ref.h"
#include "cc/base/status.h"

namespace ckpt {

// What a resource serves now: one immutable object, or nothing. An op takes it
// once, and so sees one state from start to end, whatever other threads do. The
// object is freed when it has been replaced and its last op has ended.
// Thread-safe, and taking it needs no lock.
template <typename T>
class Snapshot {
 public:
  using Pointer = std::shared_ptr<const T>;

  explicit Snapshot(Pointer first = nullptr) { Publish(std::move(first)); }

  // Null while there is nothing to serve.
  Pointer Take() const {
    // A version that has expired was replaced just now.
    while (const std::weak_ptr<const T>* version = current_.load()) {
      if (Pointer taken = version->lock()) return taken;
    }
    return nullptr;
  }

  // Serves `next` from now on, which may be null. Returns what was served.
  Pointer Replace(Pointer next) {
    std::lock_guard lock(mutex_);
    Pointer previous = owner_;
    Publish(std::move(next));
    return previous;
  }

  // Serves what `make` returns, unless there is something to serve already.
  // Callers take turns, and an error leaves it empty. Returns what is served.
  StatusOr<Pointer> Initialize(absl::FunctionRef<StatusOr<Pointer>()> make) {
    if (Pointer served = Take()) return served;
    std::lock_guard lock(mutex_);
    if (owner_ == nullptr) {
      TF_ASSIGN_OR_RETURN(Pointer made, make());
      Publish(std::move(made));
    }
    return owner_;
  }

  // Grows whenever what is served changes.
  int64_t version() const { return version_; }

 private:
  void Publish(Pointer next) {
    current_ = next == nullptr ? nullptr : &versions_.emplace_front(next);
    owner_ = std::move(next);
    ++version_;
  }

  std::mutex mutex_;
  Pointer owner_;
  std::atomic<int64_t> version_{0};
  // Never changed or dropped, since a taker may be looking at any of them.
  std::forward_list<std::weak_ptr<const T>> versions_;
  std::atomic<const std::weak_ptr<const T>*> current_{nullptr};
};

}  // namespace ckpt

#endif  // CC_BASE_SNAPSHOT_H_
