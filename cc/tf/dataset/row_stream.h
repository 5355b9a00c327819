#ifndef CC_TF_DATASET_ROW_STREAM_H_
#define CC_TF_DATASET_ROW_STREAM_H_

#include <cstdint>
#include <string>
#include <vector>

#include "cc/checkpoint/checkpoint.h"
#include "cc/tf/common/kernel.h"
#include "cc/tf/dataset/block_shuffle.h"

namespace ckpt {

struct StreamOptions {
  int64_t batch_size = 0;  // 0 for single rows.
  int64_t num_shards = 1;
  int64_t shard_index = 0;
  bool drop_remainder = false;
  bool shuffle = false;
  bool blocks = false;  // Whether the shuffle is BlockOrder.
};

// Consecutive elements, read together.
struct Chunk {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t bytes = 0;
  // Of each tensor.
  std::vector<Tensor> rows;
};

// A dataset's elements, numbered from 0: rows or batches of one shard of some
// tensors. Immutable and thread-safe.
class RowStream {
 public:
  static StatusOr<RowStream> Create(CheckpointPtr checkpoint,
                                    absl::Span<const tstring> names,
                                    const StreamOptions& options);

  const StreamOptions& options() const { return options_; }
  const std::vector<const Entry*>& entries() const { return entries_; }
  int64_t size() const { return size_; }

  // The most elements that a tf.data service worker takes at once.
  int64_t split_elements() const;

  // Whether every element of this tensor has `shape`.
  bool Fits(const Entry& entry,
            const tensorflow::PartialTensorShape& shape) const;

  // Where the chunk that starts at element `begin` should end. Long strings
  // make it shorter.
  int64_t ChunkEnd(int64_t begin) const;
  // What a reader of consecutive chunks keeps between them.
  struct Pass {
    uint64_t key;   // Chooses the order of a shuffled stream.
    int64_t limit;  // The element that it ends at.
    Windows windows;
  };
  Pass NewPass(uint64_t key, int64_t limit) const {
    return {key, limit, {entries_, first_row_}};
  }

  StatusOr<Chunk> Read(int64_t begin, int64_t end, Pass& pass,
                       const Workers& workers) const;

  Status TakeElement(const Chunk& chunk, int64_t element,
                     std::vector<Tensor>& out) const;

  // Makes the checks of the rows' first use.
  Status CheckRows(const Workers& workers) const;

  // Differs between streams whose positions mean different data.
  StatusOr<std::string> Identity() const;
  // FailedPrecondition unless this release or an earlier one gave it `saved`.
  Status CheckIdentity(std::string_view saved) const;

 private:
  int64_t RowOf(int64_t element) const;

  CheckpointPtr checkpoint_;
  std::vector<const Entry*> entries_;
  StreamOptions options_;
  int64_t first_row_ = 0;
  int64_t rows_ = 0;
  int64_t row_bytes_ = 0;
  int64_t size_ = 0;
  int64_t chunk_elements_ = 0;
};

}  // namespace ckpt

#endif  // CC_TF_DATASET_ROW_STREAM_H_
