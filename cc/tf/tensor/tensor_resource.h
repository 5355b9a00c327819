#ifndef CC_TF_TENSOR_TENSOR_RESOURCE_H_
#define CC_TF_TENSOR_TENSOR_RESOURCE_H_

#include <string>

#include "cc/tf/common/usage.h"
#include "cc/tf/reader/reader_resource.h"

namespace ckpt {

// An entry, and the checkpoint that keeps it alive.
struct StoredTensor {
  CheckpointPtr checkpoint;
  const Entry* entry;
  // What the handle serves it as.
  DataType dtype;
};

// A resource that the ops on tensors can read.
class ServesTensor {
 public:
  virtual ~ServesTensor() = default;
  virtual StatusOr<StoredTensor> Get() const = 0;
};

// Adds the nodes that open it in another process.
StatusOr<Node*> AddTensorNodes(const StoredTensor& stored,
                               GraphDefBuilder* builder);

// One tensor of a reader. It closes with the reader that it is bound to.
class TensorResource : public tensorflow::ResourceBase,
                       public Versioned,
                       public Counted,
                       public ServesTensor {
 public:
  struct Binding {
    RefCountPtr<ReaderResource> reader;
    // Valid while the reader's checkpoint is held.
    const Entry* entry;
  };

  TensorResource(DataType dtype, tensorflow::PartialTensorShape shape)
      : dtype_(dtype), shape_(std::move(shape)) {}

  // Does nothing to a tensor that is already bound.
  Status Bind(RefCountPtr<ReaderResource> reader, std::string_view name,
              bool interleave);

  StatusOr<StoredTensor> Get() const override;

  DataType dtype() const { return dtype_; }
  Snapshot<Binding>& snapshot() { return snapshot_; }
  int64_t version() const override { return snapshot_.version(); }

  std::string DebugString() const override {
    return "a checkpoint tensor of shape " + shape_.DebugString();
  }
  Status AsGraphDef(tensorflow::GraphDefBuilder* builder,
                    tensorflow::Node** out) const override;

 private:
  const DataType dtype_;
  const tensorflow::PartialTensorShape shape_;
  Snapshot<Binding> snapshot_;
};

// The tensor behind an input.
StatusOr<StoredTensor> TensorInput(OpKernelContext* ctx, int input = 0);

}  // namespace ckpt

#endif  // CC_TF_TENSOR_TENSOR_RESOURCE_H_
