#ifndef CC_TF_TRAINING_EMBEDDING_RESOURCE_H_
#define CC_TF_TRAINING_EMBEDDING_RESOURCE_H_

#include "cc/base/snapshot.h"
#include "cc/tf/tensor/tensor_resource.h"
#include "cc/training/mutable_rows.h"

namespace ckpt {

// A MutableRows. To the ops on tensors, a closed one is the matrix of its
// values.
class EmbeddingResource : public tensorflow::ResourceBase,
                          public Versioned,
                          public Counted,
                          public ServesTensor {
 public:
  struct Opened {
    std::unique_ptr<MutableRows> rows;
    // What that matrix is served as.
    DataType dtype;
    // For the ops of format 2.
    Optimizer optimizer;
  };

  Snapshot<Opened>& snapshot() { return snapshot_; }
  StatusOr<std::shared_ptr<const Opened>> opened() const;

  StatusOr<StoredTensor> Get() const override;
  int64_t version() const override;
  std::string DebugString() const override { return "a MutableEmbedding"; }
  Status AsGraphDef(GraphDefBuilder* builder, Node** out) const override;

 private:
  Snapshot<Opened> snapshot_;
};

StatusOr<std::shared_ptr<const EmbeddingResource::Opened>> OpenedInput(
    OpKernelContext* ctx, int input = 0);
StatusOr<std::shared_ptr<MutableRows>> EmbeddingInput(OpKernelContext* ctx,
                                                      int input = 0);

// From the attributes of CKPT_OPTIMIZER_ATTRS.
StatusOr<Optimizer> OptimizerOf(OpKernelContext* ctx);

}  // namespace ckpt

#endif  // CC_TF_TRAINING_EMBEDDING_RESOURCE_H_
