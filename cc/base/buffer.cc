#include "cc/base/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>

namespace ckpt {
namespace {

constexpr size_t kHugePage = 2 << 20;

}  // namespace

void AdviseHugePages(void* data, size_t size) {
  // malloc recycles smaller blocks, which beats even fresh huge pages.
  if (size < 32 << 20) return;
  const size_t skip = -reinterpret_cast<uintptr_t>(data) % kHugePage;
  madvise(static_cast<char*>(data) + skip,
          (size - skip) / kHugePage * kHugePage, MADV_HUGEPAGE);
}

Buffer& Buffer::operator=(Buffer&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  std::swap(capacity_, other.capacity_);
  return *this;
}

Buffer::~Buffer() {
  if (data_ != nullptr) munmap(data_, capacity_);
}

Status Buffer::Reserve(size_t more_bytes) {
  if (more_bytes > size_t{1} << 46)
    return PastLimit("cannot allocate ", more_bytes, " bytes");
  const size_t wanted = std::max(size_ + more_bytes + 1, capacity_ * 2);
  const size_t unit = wanted < kHugePage ? 4 << 10 : kHugePage;
  const size_t capacity = (wanted + unit - 1) / unit * unit;
  void* moved = mmap(nullptr, capacity, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (moved == MAP_FAILED)
    return PastLimit("cannot allocate ", capacity, " bytes");
  // Moves the pages to a place that mmap chose: sanitizers do not see mremap.
  if (data_ != nullptr &&
      mremap(data_, capacity_, capacity, MREMAP_MAYMOVE | MREMAP_FIXED,
             moved) == MAP_FAILED) {
    munmap(moved, capacity);
    return PastLimit("cannot allocate ", capacity, " bytes");
  }
  data_ = moved;
  capacity_ = capacity;
  // Advice on a part would split the mapping, which mremap cannot move.
  if (capacity_ >= kHugePage) madvise(data_, capacity_, MADV_HUGEPAGE);
  return OkStatus();
}

}  // namespace ckpt
