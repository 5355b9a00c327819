#include "cc/io/spilling_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "cc/base/memory.h"
#include "cc/base/unnamed_file.h"

namespace ckpt {
namespace {

std::atomic<int64_t> private_bytes_of_all{0};

}  // namespace

SpillingMemory::~SpillingMemory() { Count(-private_bytes_); }

void SpillingMemory::Count(int64_t bytes) {
  private_bytes_ += bytes;
  private_bytes_of_all += bytes;
}

bool SpillingMemory::Fits(int64_t bytes) const {
  // Measuring takes longer than filling a small table.
  constexpr int64_t kAlwaysFits = 4 << 20;
  const int64_t all = private_bytes_of_all + bytes;
  return bytes <= limit_.bytes - private_bytes_ &&
         (!limit_.fits_process || all <= kAlwaysFits ||
          all <= MeasureMemory().room - bytes);
}

StatusOr<int> SpillingMemory::NewScratchFile(size_t bytes) const {
  TF_ASSIGN_OR_RETURN(const int descriptor,
                      CreateUnnamedFile(limit_.directory));
  // A full disk must show now, and not when a page is written.
  const Status room = ReserveUnnamedFile(descriptor, bytes, limit_.directory);
  if (room.ok()) return descriptor;
  close(descriptor);
  return room;
}

Status SpillingMemory::OwnScratchFiles() {
  void* const page = mmap(nullptr, sizeof writes_, PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return PastLimit("out of memory");
  shared_writes_.reset(new (page) std::atomic<int64_t>(writes_),
                       [](void* page) { munmap(page, sizeof writes_); });
  owner_ = getpid();
  return OkStatus();
}

void SpillingMemory::WillWrite() {
  if (shared_writes_) *shared_writes_ = ++writes_;
}

Status SpillingMemory::CopyInherited(Block& other) {
  const auto copy = [&](Block& block) -> Status {
    if (!block.file_ || *shared_writes_ != writes_) return OkStatus();
    TF_ASSIGN_OR_RETURN(const int descriptor,
                        NewScratchFile(block.file_->size()));
    const absl::Cleanup closer = [&] { close(descriptor); };
    TF_RETURN_IF_ERROR(WriteUnnamedFile(
        descriptor, {block.data(), block.file_->size()}, limit_.directory));
    return block.file_->SwitchTo(descriptor)
               ? OkStatus()
               : PastLimit("cannot map a scratch file");
  };
  TF_RETURN_IF_ERROR(copy(other));
  for (Block& block : blocks_) TF_RETURN_IF_ERROR(copy(block));
  if (*shared_writes_ != writes_)
    return FailedPrecondition(
        "this process is a fork of one that has trained on since, in the "
        "scratch files that both had their changed rows in. Save a delta, and "
        "load that here");
  return OwnScratchFiles();
}

StatusOr<SpillingMemory::Block> SpillingMemory::Allocate(size_t bytes) {
  Block block;
  if (Fits(bytes)) {
    TF_RETURN_IF_ERROR(block.memory_.Grow(bytes));
    Count(bytes);
    return block;
  }
  if (owner_ == 0) TF_RETURN_IF_ERROR(OwnScratchFiles());
  TF_ASSIGN_OR_RETURN(const int descriptor, NewScratchFile(bytes));
  const absl::Cleanup closer = [&] { close(descriptor); };
  if ((block.file_ = Mapping::Of(descriptor, bytes, /*writable=*/true)) ==
      nullptr)
    return PastLimit("cannot map a scratch file of ", bytes, " bytes");
  spilled_bytes_ += bytes;
  return block;
}

Status SpillingMemory::Replace(Block& block, size_t bytes,
                               absl::FunctionRef<void(char*)> move) {
  TF_ASSIGN_OR_RETURN(Block fresh, Allocate(bytes));
  move(fresh.data());
  lost_ = !CheckIntact(block).ok();
  Count(-block.memory_.size());
  if (block.file_) spilled_bytes_ -= block.file_->size();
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
                  " failed, and rows in a scratch file were lost; start again "
                  "from the last save");
}

}  // namespace ckpt
