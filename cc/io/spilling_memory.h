#ifndef CC_IO_SPILLING_MEMORY_H_
#define CC_IO_SPILLING_MEMORY_H_

#include <unistd.h>

#include <atomic>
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
  // Whether all memory with such a limit also keeps, together, to half of what
  // the process could give it.
  bool fits_process = true;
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
  ~SpillingMemory();

  // Takes the place of `block`, after move(new bytes) has read it.
  Status Replace(Block& block, size_t bytes,
                 absl::FunctionRef<void(char*)> move);
  // Lives as long as this object, and is aligned as `bytes` is, up to 64.
  StatusOr<char*> Take(size_t bytes);

  int64_t private_bytes() const { return private_bytes_; }
  int64_t spilled_bytes() const { return spilled_bytes_; }
  // DataLoss once the disk has failed under a block, here or in `other`.
  Status CheckIntact(const Block& other) const;
  Status CheckIntact() const { return CheckIntact(Block()); }

  // A fork copies memory, but shares scratch files. So a child must take copies
  // of those before any other use, which fails if its parent has written since.
  // IsInherited is thread-safe.
  bool IsInherited() const { return owner_ != 0 && owner_ != getpid(); }
  Status CopyInherited(Block& other);
  void WillWrite();

 private:
  bool Fits(int64_t bytes) const;
  void Count(int64_t bytes);
  StatusOr<int> NewScratchFile(size_t bytes) const;
  Status OwnScratchFiles();
  StatusOr<Block> Allocate(size_t bytes);

  const MemoryLimit limit_;
  int64_t private_bytes_ = 0, spilled_bytes_ = 0;
  std::vector<Block> blocks_;
  size_t total_ = 0;
  char* next_ = nullptr;
  size_t left_ = 0;
  // Whether a block that was replaced had failed.
  bool lost_ = false;
  // The process that has made the scratch files, if there are any.
  std::atomic<pid_t> owner_{0};
  // How often it has written: as a child sees it now, and as of the fork.
  std::shared_ptr<std::atomic<int64_t>> shared_writes_;
  int64_t writes_ = 0;
};

}  // namespace ckpt

#endif  // CC_IO_SPILLING_MEMORY_H_
