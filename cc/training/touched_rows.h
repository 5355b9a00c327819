#ifndef CC_TRAINING_TOUCHED_ROWS_H_
#define CC_TRAINING_TOUCHED_ROWS_H_

#include <vector>

#include "cc/base/dtypes.h"
#include "cc/base/workers.h"
#include "cc/io/spilling_memory.h"
#include "cc/table/key_hash.h"
#include "cc/table/key_index.h"

namespace ckpt {

// An array of keys, as in a tensor.
struct Keys {
  // The integer itself, or the Fingerprint64 of a string.
  uint64_t Code(int64_t i) const;
  // Empty for an integer.
  std::string_view Text(int64_t i) const {
    return dtype == tensorflow::DT_STRING
               ? std::string_view(static_cast<const tstring*>(data)[i])
               : "";
  }
  Keys Part(int64_t begin, int64_t end) const {
    return {dtype, static_cast<const char*>(data) + begin * ElementSize(dtype),
            end - begin};
  }

  DataType dtype;
  const void* data;
  int64_t size;
};

// Some of the keys of an array, which must outlive it.
class KeyList {
 public:
  KeyList(const Keys& all, absl::FunctionRef<bool(int64_t)> wanted);

  const Keys& keys() const { return keys_; }
  // Where each was.
  const std::vector<int64_t>& positions() const { return positions_; }

 private:
  std::vector<int64_t> positions_;
  Elements elements_;
  Keys keys_;
};

// Keys that it holds itself.
class KeptKeys {
 public:
  int64_t size() const { return codes_.size(); }
  void Add(uint64_t code, std::string_view text, DataType dtype) {
    codes_.push_back(code);
    if (dtype == tensorflow::DT_STRING) texts_.emplace_back(text);
  }
  void Add(const Keys& keys, int64_t i) {
    Add(keys.Code(i), keys.Text(i), keys.dtype);
  }
  // Valid until either changes.
  Keys View(DataType dtype, Elements& buffer) const;
  // By their codes, as signed numbers.
  void SortDescending();
  KeptKeys TakeLast(int64_t count);

 private:
  std::vector<int64_t> codes_;
  std::vector<std::string> texts_;
};

// A growing hash table from keys to records of floats, which never move or go.
// Const methods may run side by side.
class TouchedRows {
 public:
  static constexpr int kMostVectors = 31;

  struct Header {
    uint64_t code;
    const char* text;
    uint32_t text_size;
    // A bit for each vector of the record that may differ from an untouched
    // row's.
    uint32_t changed : kMostVectors;
    uint32_t removed : 1;
    // Or kNoRow.
    int64_t base_row;
    // As in IdleSteps.
    int64_t stamp;
    // The epoch of its last change, and whether an epoch has ended with it.
    uint32_t epoch : 31;
    uint32_t is_published : 1;

    std::string_view key() const { return {text, text_size}; }
  };

  TouchedRows(int64_t record_floats, MemoryLimit limit);

  int64_t size() const { return size_; }
  Header& header(int64_t slot) const {
    return reinterpret_cast<Header*>(
        chunks_[slot >> chunk_bits_])[slot & chunk_mask()];
  }
  float* record(int64_t slot) const {
    return reinterpret_cast<float*>(chunks_[slot >> chunk_bits_] +
                                    (sizeof(Header) << chunk_bits_)) +
           (slot & chunk_mask()) * record_floats_;
  }

  // The keys of these slots. Strings are views of the table's own.
  Keys KeysOf(absl::Span<const int64_t> slots, Elements& buffer,
              DataType dtype) const;

  // Sets slots[i] to that of keys[i], or to kNoRow.
  void Find(const Keys& keys, int64_t* slots) const;

  // Gives a slot to each key that has kNoRow, and returns how many are new.
  // They start at size(), and stay unseen until Commit.
  StatusOr<int64_t> Stage(const Keys& keys, int64_t* slots,
                          const Workers& workers);
  void Commit(int64_t staged);

  const SpillingMemory& memory() const { return memory_; }
  Status CheckIntact() const { return memory_.CheckIntact(index_block_); }
  // As in SpillingMemory.
  bool IsInherited() const { return memory_.IsInherited(); }
  Status CopyInherited() { return memory_.CopyInherited(index_block_); }
  void WillWrite() { memory_.WillWrite(); }

 private:
  struct Bucket {
    uint64_t code;
    // The slot plus one, or 0.
    int64_t place;
  };

  int64_t chunk_mask() const { return (int64_t{1} << chunk_bits_) - 1; }
  static uint64_t Home(uint64_t code, uint64_t seed, int bits) {
    return HashKey(static_cast<int64_t>(code), seed) >> (64 - bits);
  }
  Status Reserve(int64_t rows);

  const int64_t record_floats_;
  const int chunk_bits_;
  const uint64_t seed_;
  SpillingMemory memory_;
  // Each has its headers, and then its records.
  std::vector<char*> chunks_;
  SpillingMemory::Block index_block_;
  Bucket* buckets_ = nullptr;
  int bucket_bits_ = 0;
  int64_t size_ = 0;
};

}  // namespace ckpt

#endif  // CC_TRAINING_TOUCHED_ROWS_H_
