#include "cc/base/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "cc/base/unnamed_file.h"

namespace ckpt {
namespace {

constexpr size_t kHugePage = 2 << 20;
constexpr int kReadWrite = PROT_READ | PROT_WRITE;

Status NoMemoryFor(size_t bytes) {
  return PastLimit("cannot allocate ", bytes, " bytes");
}

// Each piece has a file of its own, so threads write them at once, and each
// can be given back. Punching a hole would first write that part to the disk.
Status MoveToFile(char* piece, size_t bytes, const std::string& directory) {
  TF_ASSIGN_OR_RETURN(const int file, CreateUnnamedFile(directory));
  Status status = WriteUnnamedFile(file, {piece, bytes}, directory);
  if (status.ok() && mmap(piece, bytes, kReadWrite, MAP_SHARED | MAP_FIXED,
                          file, 0) == MAP_FAILED)
    status = NoMemoryFor(bytes);
  status.Update(CloseUnnamedFile(file, directory));
  return status;
}

}  // namespace

void AdviseHugePages(void* data, size_t size) {
  // A smaller block may hold no whole huge page.
  if (size < 2 * kHugePage) return;
  const size_t skip = -reinterpret_cast<uintptr_t>(data) % kHugePage;
  madvise(static_cast<char*>(data) + skip,
          (size - skip) / kHugePage * kHugePage, MADV_HUGEPAGE);
}

Buffer& Buffer::operator=(Buffer&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  std::swap(capacity_, other.capacity_);
  std::swap(supplied_, other.supplied_);
  std::swap(spill_directory_, other.spill_directory_);
  std::swap(addresses_, other.addresses_);
  std::swap(spill_cuts_, other.spill_cuts_);
  return *this;
}

Buffer::~Buffer() {
  if (data_ != nullptr) munmap(data_, std::max(capacity_, addresses_));
}

Status Buffer::Supply(size_t more_bytes, const Workers& workers) {
  if (more_bytes >= capacity_ - size_)
    TF_RETURN_IF_ERROR(Reserve(more_bytes, workers));
  const size_t first = std::max(supplied_, size_), last = size_ + more_bytes;
  if (first >= last) return OkStatus();
  supplied_ = last;
  // Each task has a huge page to itself.
  const size_t lead = reinterpret_cast<uintptr_t>(data() + first) % kHugePage;
  return workers.ForRanges(
      lead + last - first, kHugePage, [&](size_t begin, size_t end) {
        for (size_t at = std::max(begin, lead); at < end; at += 4096)
          data()[first + at - lead] = 0;
        return OkStatus();
      });
}

Status Buffer::SupplyAhead(const Workers& workers) {
  if (size_ < 16 * kHugePage || size_ + kHugePage / 2 < supplied_)
    return OkStatus();
  // What is never used wastes a small share of the memory.
  return Supply(std::clamp(size_ / 32, 2 * kHugePage, 8 * kHugePage), workers);
}

void Buffer::GiveBack(size_t bytes) const {
  if (const size_t whole = std::min(bytes, size_) / kHugePage * kHugePage)
    mmap(data_, whole, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
         0);
}

Status Buffer::MoveToMoreAddresses(size_t addresses) {
  void* const reserved =
      mmap(nullptr, addresses, PROT_NONE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (reserved == MAP_FAILED) return NoMemoryFor(addresses);
  char* const moved = static_cast<char*>(reserved);
  const size_t spilled = spill_cuts_.back();
  bool done = mprotect(moved + spilled, capacity_ - spilled, kReadWrite) == 0;
  // A size of 0 maps a piece's file a second time, so a failure loses nothing.
  for (size_t i = 1; done && i < spill_cuts_.size(); ++i)
    done = mremap(data() + spill_cuts_[i - 1], 0,
                  spill_cuts_[i] - spill_cuts_[i - 1],
                  MREMAP_MAYMOVE | MREMAP_FIXED,
                  moved + spill_cuts_[i - 1]) != MAP_FAILED;
  if (!done) {
    munmap(moved, addresses);
    return NoMemoryFor(addresses);
  }
  if (data_ != nullptr) {
    madvise(moved + spilled, capacity_ - spilled, MADV_HUGEPAGE);
    std::memcpy(moved + spilled, data() + spilled,
                std::max(size_, spilled) - spilled);
    munmap(data_, addresses_);
  }
  data_ = moved, addresses_ = addresses, supplied_ = size_;
  return OkStatus();
}

Status Buffer::ReserveAndSpill(size_t more_bytes, const Workers& workers) {
  // Pieces grow with the buffer, since a process has only 65,530 mappings.
  const size_t piece = std::clamp<size_t>(size_ >> 31, 4, 32) * kHugePage,
               capacity = ((size_ + more_bytes) / (2 * piece) + 1) * 2 * piece,
               spilled = spill_cuts_.back(),
               bytes = (std::max(size_, spilled) - spilled) / piece * piece;
  TF_RETURN_IF_ERROR(workers.ForRanges(bytes, piece, [&](size_t begin, size_t) {
    return MoveToFile(data() + spilled + begin, piece, spill_directory_);
  }));
  for (size_t end = piece; end <= bytes; end += piece)
    spill_cuts_.push_back(spilled + end);
  if (capacity > addresses_)
    TF_RETURN_IF_ERROR(MoveToMoreAddresses(4 * capacity));
  if (mprotect(data() + capacity_, capacity - capacity_, kReadWrite) != 0)
    return NoMemoryFor(more_bytes);
  if (capacity > 2 * piece)
    madvise(data() + capacity_, capacity - capacity_, MADV_HUGEPAGE);
  capacity_ = capacity;
  return OkStatus();
}

Status Buffer::Reserve(size_t more_bytes, const Workers& workers) {
  if (more_bytes > size_t{1} << 46) return NoMemoryFor(more_bytes);
  if (!spill_directory_.empty()) return ReserveAndSpill(more_bytes, workers);
  const size_t wanted = std::max(size_ + more_bytes + 1, capacity_ * 2);
  const size_t unit = wanted < kHugePage ? 4 << 10 : kHugePage;
  const size_t capacity = (wanted + unit - 1) / unit * unit;
  void* moved =
      mmap(nullptr, capacity, kReadWrite, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (moved == MAP_FAILED) return NoMemoryFor(capacity);
  // Moves the pages to a place that mmap chose: sanitizers do not see mremap.
  if (data_ != nullptr &&
      mremap(data_, capacity_, capacity, MREMAP_MAYMOVE | MREMAP_FIXED,
             moved) == MAP_FAILED) {
    munmap(moved, capacity);
    return NoMemoryFor(capacity);
  }
  data_ = moved;
  capacity_ = capacity;
  // Advice on a part would split the mapping, which mremap cannot move.
  if (capacity_ >= kHugePage) madvise(data_, capacity_, MADV_HUGEPAGE);
  return OkStatus();
}

}  // namespace ckpt
