#ifndef CC_BASE_BUFFER_H_
#define CC_BASE_BUFFER_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cc/base/status.h"
#include "cc/base/workers.h"

namespace ckpt {

// Asks for huge pages behind a large block about to be filled, which saves
// most of its page faults.
void AdviseHugePages(void* data, size_t size);

// Memory that grows without copying and goes straight back to the
// system. Growing may move it. Not thread-safe.
class Buffer {
 public:
  Buffer() = default;
  // With a directory, all but the latest bytes move to files there that have no
  // name. They stay addressable, as pages that the kernel can drop.
  explicit Buffer(std::string spill_directory)
      : spill_directory_(std::move(spill_directory)), spill_cuts_{0} {}
  Buffer(Buffer&& other) noexcept { *this = std::move(other); }
  Buffer& operator=(Buffer&& other) noexcept;
  ~Buffer();

  size_t size() const { return size_; }
  template <typename T = char>
  T* data() {
    return static_cast<T*>(data_);
  }
  template <typename T = char>
  const T* data() const {
    return static_cast<const T*>(data_);
  }

  // Adds bytes at the end. They are zero unless Shrink gave them up before.
  Status Grow(size_t bytes) {
    if (bytes >= capacity_ - size_) TF_RETURN_IF_ERROR(Reserve(bytes));
    size_ += bytes;
    return OkStatus();
  }

  // Has the system supply the pages behind so many more bytes, on all threads.
  // That can take longer than filling them.
  Status Supply(size_t more_bytes, const Workers& workers);
  // The same now and then, for a large buffer that one thread goes on growing.
  Status SupplyAhead(const Workers& workers);

  void Shrink(size_t size) { size_ = size; }

  // Returns the memory and the disk's room behind the first bytes, in whole
  // huge pages. They then read as zeros, and the buffer must not grow.
  void GiveBack(size_t bytes) const;

 private:
  Status Reserve(size_t more_bytes, const Workers& workers = Workers());
  Status ReserveAndSpill(size_t more_bytes, const Workers& workers);
  Status MoveToMoreAddresses(size_t addresses);

  void* data_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
  size_t supplied_ = 0;
  std::string spill_directory_;
  // With a directory: how many addresses it has reserved, and where the pieces
  // that lie in files start and end.
  size_t addresses_ = 0;
  std::vector<size_t> spill_cuts_;
};

}  // namespace ckpt

#endif  // CC_BASE_BUFFER_H_
