#ifndef CC_TF_READER_READER_RESOURCE_H_
#define CC_TF_READER_READER_RESOURCE_H_

#include <atomic>
#include <memory>
#include <string>

#include "cc/base/snapshot.h"
#include "cc/checkpoint/checkpoint.h"
#include "cc/tf/common/graph_nodes.h"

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
        snapshot_(std::move(checkpoint)) {}

  // The result keeps the files open, even if the reader is closed meanwhile.
  StatusOr<CheckpointPtr> Get() const;

  void Close() { snapshot_.Replace(nullptr); }
  bool closed() const { return snapshot_.Take() == nullptr; }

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
  Snapshot<Checkpoint> snapshot_;
};

StatusOr<CheckpointPtr> CheckpointInput(OpKernelContext* ctx, int input);

// A reader of this same checkpoint, which refuses a different one at its path.
AddValue ReaderRecipe(CheckpointPtr checkpoint);

}  // namespace ckpt

#endif  // CC_TF_READER_READER_RESOURCE_H_
