#ifndef CC_TABLE_KEY_INDEX_H_
#define CC_TABLE_KEY_INDEX_H_

#include <memory>

#include "absl/numeric/int128.h"
#include "cc/read/row_set.h"
#include "cc/table/column.h"

namespace ckpt {

inline constexpr int64_t kNoRow = -1;

inline bool IsKeyType(DataType dtype) {
  return dtype == tensorflow::DT_STRING || dtype == tensorflow::DT_INT32 ||
         dtype == tensorflow::DT_INT64;
}

// Copies some elements of an array of keys. Strings become views.
void PickKeys(DataType dtype, const void* keys,
              absl::Span<const int64_t> positions, void* out);

// A slot is 24 bits of a key's hash over 40 bits of its row plus one, or 0.
inline constexpr int kRowBits = 40;
inline constexpr uint64_t kRowMask = (uint64_t{1} << kRowBits) - 1;

// Where the slots of a hash index lie, and how a hash finds its own. A key is
// within `reach` slots of its home, and before the next empty one.
struct Slots {
  // 70% full at most.
  static int64_t CapacityFor(int64_t rows) { return rows * 10 / 7 + 1; }
  int64_t reach() const { return std::min<int64_t>(capacity, 4096); }
  // Probes do not wrap around, so more slots follow the last home.
  int64_t count() const { return capacity + reach(); }

  uint64_t Home(uint64_t hash) const {
    return absl::Uint128High64(absl::uint128(hash) *
                               static_cast<uint64_t>(capacity));
  }
  uint64_t operator[](uint64_t position) const {
    return Load<uint64_t>(data + 8 * position);
  }
  // Most probes end within eight slots of their start.
  [[gnu::always_inline]] void Prefetch(uint64_t home) const {
    __builtin_prefetch(data + 8 * home);
    __builtin_prefetch(data + 8 * (home + 7));
  }

  static uint64_t Tag(uint64_t hash) { return hash << kRowBits; }
  static bool HasTag(uint64_t slot, uint64_t hash) {
    return (slot & ~kRowMask) == Tag(hash);
  }
  static int64_t RowOf(uint64_t slot) {
    return static_cast<int64_t>(slot & kRowMask) - 1;
  }

  const char* data;
  int64_t capacity;
  uint64_t seed;
};

// What holds the bytes of an index: memory, or the file of a packed table.
class IndexStorage {
 public:
  virtual ~IndexStorage() = default;
  // Runs `read`, and succeeds only if the bytes were right throughout.
  virtual Status Read(const Workers&, absl::FunctionRef<Status()> read) const {
    return read();
  }
  virtual void MapCachedPages() const {}
  virtual Status Prefetch() const { return OkStatus(); }

  // Packing goes through these. An index that was built for that alone lets go
  // of what is copied, so that the new file takes the room of its scratch. Its
  // Read and its next StartPacking then fail.
  virtual Status StartPacking() const { return OkStatus(); }
  virtual Status ReadToPack(const Workers& workers,
                            absl::FunctionRef<Status()> read) const {
    return Read(workers, read);
  }
  virtual void CopiedSlots(int64_t) const {}
  virtual void CopiedKeys(int64_t) const {}
};

// A hash index from each key of a column to its row: the one look-up path, for
// tables in memory and on disk. Look-ups take no lock. Damaged
// slots give misses.
class KeyIndex {
 public:
  // `left_out` has a bit for each row that is not in the index, or is null.
  KeyIndex(ColumnView keys, Slots slots, const uint64_t* left_out, int64_t size,
           std::shared_ptr<const IndexStorage> storage)
      : keys_(keys),
        slots_(slots),
        left_out_(left_out),
        size_(size),
        storage_(std::move(storage)) {}

  // The key of row r is the int64 r.
  static KeyIndex OfRowNumbers(int64_t rows);
  // The rows of `base` without those `removed`, and then this index's. Neither
  // may leave any row out.
  KeyIndex After(KeyIndex base, RowSet removed) const;

  // False for those two, whose keys() and slots() are not all that they have.
  bool is_plain() const { return slots_.data != nullptr && !earlier_; }
  const ColumnView& keys() const { return keys_; }
  const Slots& slots() const { return slots_; }
  // Find, and any use of the bytes of those two, belongs inside its Read.
  const IndexStorage& storage() const { return *storage_; }

  // Rows that are in the index.
  int64_t size() const { return size_; }
  // Those and the rest.
  int64_t rows() const { return first_row_ + keys_.size; }
  // `out` is one element, as in a tensor.
  void CopyKey(int64_t row, void* out) const;
  bool Holds(int64_t row) const {
    return left_out_ == nullptr || !(left_out_[row / 64] >> (row % 64) & 1);
  }
  // The end of the stretch from `row` on, up to `limit`, that it holds or
  // lacks.
  int64_t StretchEnd(int64_t row, int64_t limit) const;

  // Sets rows[i] to the row of keys[i], or to kNoRow. `keys` is an array of
  // elements, as in a tensor.
  void Find(const void* keys, int64_t count, int64_t* rows) const;

  // Find and CopyKey for any number, each inside a Read of its own. The key of
  // kNoRow stays as it is.
  Status FindAll(const void* keys, int64_t count, int64_t* rows,
                 const Workers& workers) const;
  Status CopyKeys(absl::Span<const int64_t> rows, void* keys,
                  const Workers& workers) const;

  int64_t bytes() const {
    return keys_.bytes.size() + 4 * keys_.size * keys_.holds_strings() +
           8 * slots_.count() + 16 * first_row_;
  }

 private:
  struct Earlier;

  void FindOwn(const void* keys, int64_t count, int64_t* rows) const;
  template <typename Key, typename Element>
  void FindInStages(const Element* keys, uint64_t count, int64_t* rows) const;

  ColumnView keys_;
  Slots slots_;
  const uint64_t* left_out_;
  int64_t size_;
  std::shared_ptr<const IndexStorage> storage_;
  std::shared_ptr<const Earlier> earlier_;
  // That of the first of `keys_`.
  int64_t first_row_ = 0;
};

template <typename Key>
[[gnu::always_inline]] inline Key KeyAt(const ColumnView& keys, int64_t row) {
  if constexpr (std::is_integral_v<Key>) {
    return Load<Key>(keys.bytes.data() + row * sizeof(Key));
  } else {
    return keys[row];
  }
}

}  // namespace ckpt

#endif  // CC_TABLE_KEY_INDEX_H_
