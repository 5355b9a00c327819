#ifndef CC_TF_TRAINING_EMBEDDING_RESOURCE_H_
#define CC_TF_TRAINING_EMBEDDING_RESOURCE_H_

#include "cc/base/snapshot.h"
#include "cc/tf/common/kernel.h"
#include "cc/training/mutable_rows.h"

namespace ckpt {

class EmbeddingResource : public tensorflow::ResourceBase {
 public:
  using Rows = std::unique_ptr<MutableRows>;

  Snapshot<Rows>& snapshot() { return snapshot_; }
  std::string DebugString() const override { return "a MutableEmbedding"; }

 private:
  Snapshot<Rows> snapshot_;
};

// The rows behind input 0.
inline StatusOr<std::shared_ptr<MutableRows>> EmbeddingInput(
    OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto resource,
                      ResourceInput<EmbeddingResource>(ctx, 0));
  const auto rows = resource->snapshot().Take();
  if (rows == nullptr)
    return FailedPrecondition(
        "the embedding is not initialized; run the model's init op");
  return std::shared_ptr<MutableRows>(rows, rows->get());
}

}  // namespace ckpt

#endif  // CC_TF_TRAINING_EMBEDDING_RESOURCE_H_
