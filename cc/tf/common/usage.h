#ifndef CC_TF_COMMON_USAGE_H_
#define CC_TF_COMMON_USAGE_H_

#include <atomic>
#include <memory>

#include "cc/tf/common/kernel.h"

namespace ckpt {

// A resource whose look-ups are counted. Thread-safe.
class Counted {
 public:
  virtual ~Counted() = default;

  void Count(int64_t keys, int64_t unknown = 0) const {
    counts_->lookups += keys;
    if (unknown > 0) counts_->unknown += unknown;
  }
  int64_t lookups() const { return counts_->lookups; }
  int64_t unknown_keys() const { return counts_->unknown; }
  // For a resource that is new, and stands in for the other.
  void CountAs(const Counted& other) { counts_ = other.counts_; }

 private:
  struct Counts {
    std::atomic<int64_t> lookups{0}, unknown{0};
  };
  std::shared_ptr<Counts> counts_ = std::make_shared<Counts>();
};

// For the resource at input 0, after a look-up of the keys at input 1.
inline void CountLookups(OpKernelContext* ctx, int64_t unknown = 0) {
  const auto& handle = ctx->input(0).flat<tensorflow::ResourceHandle>()(0);
  if (const auto* counted = dynamic_cast<Counted*>(handle.resource().get()))
    counted->Count(ctx->input(1).NumElements(), unknown);
}

}  // namespace ckpt

#endif  // CC_TF_COMMON_USAGE_H_
