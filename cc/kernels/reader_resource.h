#ifndef CC_KERNELS_READER_RESOURCE_H_
#define CC_KERNELS_READER_RESOURCE_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "cc/checkpoint/checkpoint.h"
#include "cc/kernels/kernel.h"

namespace ckpt {

// An open checkpoint in the resource manager. Thread-safe; reads take no lock.
class ReaderResource : public tensorflow::ResourceBase {
 public:
  // The key of a shuffled dataset's next epoch.
  using EpochKey = std::atomic<uint64_t>;

  // `given_path` is what was asked for, before it was resolved.
  ReaderResource(CheckpointPtr checkpoint, std::string given_path,
                 std::shared_ptr<EpochKey> epoch_key = nullptr)
      : given_path_(std::move(given_path)),
        epoch_key_(std::move(epoch_key)),
        checkpoint_(checkpoint),
        owner_(std::move(checkpoint)) {}

  // The result keeps the files open, even if the reader is closed meanwhile.
  StatusOr<CheckpointPtr> Get() const;

  void Close();
  bool closed() const { return closed_; }

  const std::string& given_path() const { return given_path_; }

  // Set on the reader that a dataset keeps for itself. tf.data rebuilds a
  // dataset whenever it optimizes one, and only resources carry over.
  const std::shared_ptr<EpochKey>& epoch_key() const { return epoch_key_; }

  std::string DebugString() const override {
    return "a reader of " + Quote(given_path_);
  }
  Status AsGraphDef(tensorflow::GraphDefBuilder* builder,
                    tensorflow::Node** out) const override;

 private:
  const std::string given_path_;
  const std::shared_ptr<EpochKey> epoch_key_;
  // Never changes, so threads can take references while Close drops the owner.
  const std::weak_ptr<const Checkpoint> checkpoint_;
  CheckpointPtr owner_;
  std::atomic<bool> closed_{false};
};

StatusOr<CheckpointPtr> CheckpointInput(OpKernelContext* ctx, int input);

// An entry, and the checkpoint that keeps it alive.
struct StoredTensor {
  CheckpointPtr checkpoint;
  const Entry* entry;
};

// One tensor of a reader. It is bound once, and closes with the reader.
class TensorResource : public tensorflow::ResourceBase {
 public:
  TensorResource(DataType dtype, tensorflow::PartialTensorShape shape)
      : dtype_(dtype), shape_(std::move(shape)) {}

  // Does nothing to a tensor that is already bound.
  Status Bind(RefCountPtr<ReaderResource> reader, std::string_view name);

  StatusOr<StoredTensor> Get() const;

  std::string DebugString() const override {
    return "a checkpoint tensor of shape " + shape_.DebugString();
  }
  Status AsGraphDef(tensorflow::GraphDefBuilder* builder,
                    tensorflow::Node** out) const override;

 private:
  const DataType dtype_;
  const tensorflow::PartialTensorShape shape_;
  std::mutex bind_mutex_;
  RefCountPtr<ReaderResource> reader_;
  std::atomic<const Entry*> entry_{nullptr};  // Publishes `reader_`.
};

// The tensor behind input 0.
StatusOr<StoredTensor> TensorInput(OpKernelContext* ctx);

}  // namespace ckpt

#endif  // CC_KERNELS_READER_RESOURCE_H_
