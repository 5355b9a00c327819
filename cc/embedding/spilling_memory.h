#ifndef CC_EMBEDDING_SPILLING_MEMORY_H_
#define CC_EMBEDDING_SPILLING_MEMORY_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "cc/base/buffer.h"
#include "cc/io/mapping.h"

namespace ckpt {

struct MemoryLimit {
  int64_t bytes = INT64_MAX;
  // Where the rest goes.
  std::string directory;
};

// Zeroed memory that never moves. Past a limit it lies in scratch files, whose
// pages the kernel writes back and drops as it needs. Not thread-safe.
class SpillingMemory {
 public:
  class Block {
   public:
    char* data() { return file_ ? file_->data() : memory_.data(); }

   private:
    friend class SpillingMemory;
    Buffer memory_;
    std::unique_ptr<Mapping> file_;
  };

  explicit SpillingMemory(MemoryLimit limit) : limit_(std::move(limit)) {}

  // Takes the place of `block`, after move(new bytes) has read it.
  Status Replace(Block& block, size_t bytes,
                 absl::FunctionRef<void(char*)> move);
  // Lives as long as this object, and is aligned as `bytes` is, up to 64.
  StatusOr<char*> Take(size_t bytes);

  int64_t private_bytes() const { return private_bytes_; }
  // DataLoss once the disk has failed under a block, here or in `other`.
  Status CheckIntact(const Block& other) const;

 private:
  StatusOr<Block> Allocate(size_t bytes);

  const MemoryLimit limit_;
  int64_t private_bytes_ = 0;
  std::vector<Block> blocks_;
  size_t total_ = 0;
  char* next_ = nullptr;
  size_t left_ = 0;
  // Whether a block that was replaced had failed.
  bool lost_ = false;
};

}  // namespace ckpt

#endif  // CC_EMBEDDING_SPILLING_MEMORY_H_
