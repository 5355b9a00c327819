#ifndef CC_TABLE_COLUMN_H_
#define CC_TABLE_COLUMN_H_

#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "cc/base/buffer.h"
#include "cc/base/dtypes.h"
#include "cc/read/scan.h"

namespace ckpt {

// A growing list of numbers or strings, packed in one block. Safe to read from
// many threads once it no longer grows.
class Column {
 public:
  explicit Column(DataType dtype)
      : dtype_(dtype),
        number_size_(HoldsBytes(dtype) ? 0 : ElementSize(dtype)) {}

  DataType dtype() const { return dtype_; }
  bool holds_strings() const { return number_size_ == 0; }
  int64_t size() const {
    return holds_strings() ? ends_.size() / sizeof(uint32_t)
                           : bytes_.size() / number_size_;
  }
  int64_t memory_bytes() const { return bytes_.size() + ends_.size(); }

  // The text of a string, or the bytes of a number.
  std::string_view operator[](int64_t i) const {
    if (!holds_strings())
      return {bytes_.data() + i * number_size_, number_size_};
    const uint64_t begin = StringBegin(i);
    return {bytes_.data() + begin, StringEnd(i) - begin};
  }

  // Starts loading what operator[] reads first. Unless it is inlined early, GCC
  // takes it for a function without effect and drops the calls.
  [[gnu::always_inline]] void Prefetch(int64_t i) const {
    if (!holds_strings())
      return __builtin_prefetch(bytes_.data() + i * number_size_);
    __builtin_prefetch(ends_.data<uint32_t>() + i - (i > 0));
    __builtin_prefetch(ends_.data<uint32_t>() + i);
  }

  // Adds one element, in the form that operator[] returns.
  [[gnu::always_inline]] Status Add(std::string_view element) {
    TF_RETURN_IF_ERROR(bytes_.Grow(element.size()));
    std::memcpy(bytes_.data() + bytes_.size() - element.size(), element.data(),
                element.size());
    if (!holds_strings()) return OkStatus();
    const int64_t row = size();
    TF_RETURN_IF_ERROR(ends_.Grow(sizeof(uint32_t)));
    ends_.data<uint32_t>()[row] = bytes_.size();
    if (bytes_.size() >> 32 != 0) wraps_.resize(bytes_.size() >> 32, row);
    return OkStatus();
  }

  // Append and CopyTo use arrays of elements, as in a tensor.
  Status Append(const void* elements, int64_t count);
  Status Append(const Column& other);
  void CopyTo(int64_t first, int64_t count, void* out) const;

  // Visits elements in chunks. Strings are views, so long ones cost nothing.
  Status Scan(int64_t first, int64_t count, const Workers& workers,
              ChunkVisitor visit) const;
  void Truncate(int64_t size);

 private:
  uint64_t StringBegin(int64_t i) const {
    return i == 0 ? 0 : StringEnd(i - 1);
  }
  uint64_t StringEnd(int64_t i) const {
    uint64_t end = ends_.data<uint32_t>()[i];
    for (const int64_t row : wraps_) end += uint64_t{row <= i} << 32;
    return end;
  }

  DataType dtype_;
  size_t number_size_;
  Buffer bytes_;
  // The low 32 bits of each string's end, and for each multiple of 4 GiB the
  // first string that reaches it.
  Buffer ends_;
  std::vector<int64_t> wraps_;
};

// The distinct elements, which point into the column.
absl::flat_hash_set<std::string_view> SetOf(const Column& column);

}  // namespace ckpt

#endif  // CC_TABLE_COLUMN_H_
