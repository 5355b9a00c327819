#ifndef CC_TABLE_KEY_INDEX_H_
#define CC_TABLE_KEY_INDEX_H_

#include <cstdint>

#include "cc/base/buffer.h"
#include "cc/base/workers.h"
#include "cc/table/column.h"

namespace ckpt {

inline constexpr int64_t kNoRow = -1;

inline bool IsKeyType(DataType dtype) {
  return dtype == tensorflow::DT_STRING || dtype == tensorflow::DT_INT32 ||
         dtype == tensorflow::DT_INT64;
}

// A hash index from each key of a column to its row. It stores no keys: a slot
// is 24 bits of the hash over 40 bits of the row plus one, probed linearly.
// Immutable once built, so look-ups take no lock.
class KeyIndex {
 public:
  // Keys are strings, int32 or int64. Rows whose key is in `ignored` stay out,
  // and of rows with equal keys only the first, or the last, goes in.
  static StatusOr<KeyIndex> Build(Column keys, const Column& ignored,
                                  bool keep_last, const Workers& workers);

  const Column& keys() const { return keys_; }

  // Rows that are in the index.
  int64_t size() const { return size_; }
  bool Holds(int64_t row) const {
    return !(left_out_.data<uint64_t>()[row / 64] >> (row % 64) & 1);
  }

  // Sets rows[i] to the row of keys[i], or to kNoRow. `keys` is an array of
  // elements, as in a tensor.
  void Find(const void* keys, int64_t count, int64_t* rows) const;

  int64_t memory_bytes() const {
    return keys_.memory_bytes() + slots_.size() + left_out_.size();
  }

 private:
  explicit KeyIndex(Column keys) : keys_(std::move(keys)) {}

  template <typename Key>
  void Insert(int64_t begin, int64_t end, bool keep_last);
  template <typename Key, typename Element>
  void FindAll(const Element* keys, uint64_t count, int64_t* rows) const;

  void LeaveOut(int64_t row);
  uint64_t Home(uint64_t hash) const;
  uint64_t Next(uint64_t position) const {
    return position + 1 == capacity_ ? 0 : position + 1;
  }

  Column keys_;
  Buffer slots_;
  Buffer left_out_;  // A bit for each row.
  uint64_t capacity_ = 0;
  int64_t size_ = 0;
};

}  // namespace ckpt

#endif  // CC_TABLE_KEY_INDEX_H_
