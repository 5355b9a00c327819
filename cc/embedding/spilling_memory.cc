#include "cc/embedding/spilling_memory.h"

#include <unistd.h>

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "cc/base/unnamed_file.h"

namespace ckpt {

StatusOr<SpillingMemory::Block> SpillingMemory::Allocate(size_t bytes) {
  Block block;
  if (static_cast<int64_t>(bytes) <= limit_.bytes - private_bytes_) {
    TF_RETURN_IF_ERROR(block.memory_.Grow(bytes));
    private_bytes_ += bytes;
    return block;
  }
  TF_ASSIGN_OR_RETURN(const int descriptor,
                      CreateUnnamedFile(limit_.directory));
  const absl::Cleanup closer = [&] { close(descriptor); };
  // A full disk must show now, and not when a page is written.
  TF_RETURN_IF_ERROR(ReserveUnnamedFile(descriptor, bytes, limit_.directory));
  if ((block.file_ = Mapping::Of(descriptor, bytes, /*writable=*/true)) ==
      nullptr)
    return PastLimit("cannot map a scratch file of ", bytes, " bytes");
  return block;
}

Status SpillingMemory::Replace(Block& block, size_t bytes,
                               absl::FunctionRef<void(char*)> move) {
  TF_ASSIGN_OR_RETURN(Block fresh, Allocate(bytes));
  move(fresh.data());
  lost_ = !CheckIntact(block).ok();
  private_bytes_ -= block.memory_.size();
  std::swap(block, fresh);
  return OkStatus();
}

StatusOr<char*> SpillingMemory::Take(size_t bytes) {
  const size_t padding = -reinterpret_cast<uintptr_t>(next_) %
                         std::min<size_t>(bytes & -bytes, 64);
  if (bytes + padding > left_) {
    size_t size = std::clamp<size_t>(total_ / 4, 64 << 10, 256 << 20);
    // The last block in memory is what the limit leaves.
    if (const int64_t room = limit_.bytes - private_bytes_;
        room >= static_cast<int64_t>(bytes))
      size = std::min<size_t>(size, room);
    size = std::max(size, bytes);
    TF_ASSIGN_OR_RETURN(Block block, Allocate(size));
    next_ = blocks_.emplace_back(std::move(block)).data();
    total_ += left_ = size;
  } else {
    next_ += padding, left_ -= padding;
  }
  left_ -= bytes;
  return std::exchange(next_, next_ + bytes);
}

Status SpillingMemory::CheckIntact(const Block& other) const {
  const auto failed = [](const Block& block) {
    return block.file_ && block.file_->faulted();
  };
  if (!lost_ && !failed(other) &&
      std::none_of(blocks_.begin(), blocks_.end(), failed))
    return OkStatus();
  return DataLoss("the disk under ", Quote(limit_.directory),
                  " failed, and changed rows were lost; restore the last save");
}

}  // namespace ckpt
