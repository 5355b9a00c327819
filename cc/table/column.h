#ifndef CC_TABLE_COLUMN_H_
#define CC_TABLE_COLUMN_H_

#include <algorithm>
#include <cstring>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "cc/base/buffer.h"
#include "cc/base/dtypes.h"
#include "cc/base/fields.h"
#include "cc/read/scan.h"

namespace ckpt {

// A list of numbers or strings in one block, in memory or in a mapped file.
struct ColumnView {
  bool holds_strings() const { return number_size == 0; }

  // The text of a string, or the bytes of a number. Damaged ends give another
  // part of `bytes`, never anything outside it.
  [[gnu::always_inline]] std::string_view operator[](int64_t i) const {
    if (!holds_strings()) return {bytes.data() + i * number_size, number_size};
    const uint64_t end = std::min<uint64_t>(StringEnd(i), bytes.size()),
                   begin = std::min(StringEnd(i - 1), end);
    return {bytes.data() + begin, end - begin};
  }

  // Starts loading what operator[] reads first. Unless it is inlined early, GCC
  // takes it for a function without effect and drops the calls.
  [[gnu::always_inline]] void Prefetch(int64_t i) const {
    if (!holds_strings())
      return __builtin_prefetch(bytes.data() + i * number_size);
    __builtin_prefetch(ends + ((i - (i > 0)) << (2 + wide_ends)));
    __builtin_prefetch(ends + (i << (2 + wide_ends)));
  }

  [[gnu::always_inline]] uint64_t StringEnd(int64_t i) const {
    if (i < 0) return 0;
    if (wide_ends) return Load<uint64_t>(ends + 8 * i);
    uint64_t end = Load<uint32_t>(ends + 4 * i);
    for (const int64_t row : wraps) end += uint64_t{row <= i} << 32;
    return end;
  }

  // `out` is an array of elements, as in a tensor.
  void CopyTo(int64_t first, int64_t count, void* out) const;
  // Visits elements in chunks. Strings are views, so long ones cost nothing.
  Status Scan(int64_t first, int64_t count, const Workers& workers,
              ChunkVisitor visit) const;

  DataType dtype;
  size_t number_size;
  int64_t size;
  std::string_view bytes;
  // Each string's end in `bytes`, in 64 bits or else its low 32. `wraps` then
  // has, for each multiple of 4 GiB, the first string that reaches it.
  const char* ends = nullptr;
  bool wide_ends = false;
  absl::Span<const int64_t> wraps;
};

// Such a list while it grows. Safe to read from many threads once it no longer
// does.
class Column {
 public:
  // With a `spill_directory`, it takes little memory however long it gets.
  explicit Column(DataType dtype, const std::string& spill_directory = "")
      : dtype_(dtype),
        number_size_(HoldsBytes(dtype) ? 0 : ElementSize(dtype)),
        bytes_(spill_directory),
        ends_(spill_directory) {}

  DataType dtype() const { return dtype_; }
  bool holds_strings() const { return number_size_ == 0; }
  int64_t size() const {
    return holds_strings() ? ends_.size() / sizeof(uint32_t)
                           : bytes_.size() / number_size_;
  }
  int64_t memory_bytes() const { return bytes_.size() + ends_.size(); }

  // Valid until the column changes, even if it is moved.
  ColumnView view() const {
    return {dtype_,       number_size_, size(), {bytes_.data(), bytes_.size()},
            ends_.data(), false,        wraps_};
  }
  std::string_view operator[](int64_t i) const { return view()[i]; }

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

  // Adds the lines at the start of `text` to an empty column, and takes them
  // off it. It stops at a blank line, and may stop sooner.
  Status AddLines(std::string_view& text);

  // `elements` is an array, as in a tensor.
  Status Append(const void* elements, int64_t count);
  Status Append(const Column& other);
  void Truncate(int64_t size);

  // As in Buffer.
  Status SupplyAhead(const Workers& workers) {
    TF_RETURN_IF_ERROR(bytes_.SupplyAhead(workers));
    return ends_.SupplyAhead(workers);
  }
  void GiveBack(int64_t count) const;

 private:
  // Whether so much more text passes a multiple of 4 GiB, which only Add notes.
  bool WouldWrap(uint64_t more_bytes) const {
    return (bytes_.size() + more_bytes) >> 32 != wraps_.size();
  }

  DataType dtype_;
  size_t number_size_;
  Buffer bytes_;
  Buffer ends_;
  std::vector<int64_t> wraps_;
};

// The distinct elements, which point into the column.
absl::flat_hash_set<std::string_view> SetOf(const Column& column);

}  // namespace ckpt

#endif  // CC_TABLE_COLUMN_H_
