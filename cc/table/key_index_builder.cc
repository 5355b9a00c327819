#include "cc/table/key_index_builder.h"

#include <atomic>

#include "absl/hash/hash.h"
#include "absl/numeric/bits.h"
#include "cc/table/key_hash.h"

namespace ckpt {
namespace {

// The most rows in one call of Insert.
constexpr int64_t kInsertRows = 2048;

Status UsedUp() {
  return FailedPrecondition(
      "the table was made to be packed, and that has used it up");
}

class BuiltIndex : public IndexStorage {
 public:
  BuiltIndex(Column keys, const IndexOptions& options)
      : keys_(std::move(keys)),
        options_(options),
        slot_bytes_(options.spill_directory),
        slots_{nullptr, Slots::CapacityFor(keys_.size()), options.seed} {}

  Status Fill(const Column& ignored, const Workers& workers) {
    TF_RETURN_IF_ERROR(
        left_out_.Grow((keys_.size() / 64 + 1) * sizeof(uint64_t)));
    const auto ignored_keys = SetOf(ignored);
    const ColumnView keys = keys_.view();
    ignores_ = !ignored_keys.empty();
    TF_RETURN_IF_ERROR(workers.ForRanges(
        ignores_ ? keys.size : 0, kInsertRows, [&](int64_t begin, int64_t end) {
          for (int64_t row = begin; row < end; ++row) {
            if (ignored_keys.contains(keys[row])) LeaveOut(row);
          }
          return OkStatus();
        }));
    // A probe only moves forward, so the slots before a window are final.
    const int64_t window = spills() ? options_.window_slots : slots_.capacity;
    for (int64_t first = 0; first < slots_.capacity; first += window) {
      const int64_t last = std::min(first + window, slots_.capacity);
      TF_RETURN_IF_ERROR(GrowTo(last + slots_.reach(), workers));
      TF_RETURN_IF_ERROR(workers.ForRanges(
          keys.size, kInsertRows, [&](int64_t begin, int64_t end) {
            const auto insert = keys.dtype == tensorflow::DT_INT32
                                    ? &BuiltIndex::Insert<int32_t>
                                : keys.dtype == tensorflow::DT_INT64
                                    ? &BuiltIndex::Insert<int64_t>
                                    : &BuiltIndex::Insert<std::string_view>;
            return (this->*insert)(begin, end, first, last)
                       ? OkStatus()
                       : PastLimit("more than ", slots_.reach(),
                                   " keys have nearly one hash");
          }));
    }
    return OkStatus();
  }

  Status Read(const Workers&, absl::FunctionRef<Status()> read) const override {
    const Status status = read();
    return used_up_ ? UsedUp() : status;
  }

  Status StartPacking() const override {
    return spills() && used_up_.exchange(true) ? UsedUp() : OkStatus();
  }
  Status ReadToPack(const Workers&,
                    absl::FunctionRef<Status()> read) const override {
    return read();
  }
  void CopiedSlots(int64_t count) const override {
    if (spills()) slot_bytes_.GiveBack(count * sizeof(uint64_t));
  }
  void CopiedKeys(int64_t count) const override {
    if (spills()) keys_.GiveBack(count);
  }

  static KeyIndex IndexOf(std::shared_ptr<const BuiltIndex> built) {
    const uint64_t* left_out = built->left_out_.data<uint64_t>();
    int64_t size = built->keys_.size();
    for (int64_t word = 0; word <= built->keys_.size() / 64; ++word)
      size -= absl::popcount(left_out[word]);
    return KeyIndex(built->keys_.view(), built->slots_, left_out, size, built);
  }

 private:
  bool spills() const { return !options_.spill_directory.empty(); }

  Status GrowTo(int64_t count, const Workers& workers) {
    const size_t more = count * sizeof(uint64_t) - slot_bytes_.size();
    // A page that is read before it is written is faulted in twice.
    TF_RETURN_IF_ERROR(slot_bytes_.Supply(more, workers));
    TF_RETURN_IF_ERROR(slot_bytes_.Grow(more));
    slots_.data = slot_bytes_.data();
    return OkStatus();
  }

  void LeaveOut(int64_t row) {
    __atomic_fetch_or(left_out_.data<uint64_t>() + row / 64,
                      uint64_t{1} << (row % 64), __ATOMIC_RELAXED);
  }

  bool IsLeftOut(int64_t row) const {
    return __atomic_load_n(left_out_.data<uint64_t>() + row / 64,
                           __ATOMIC_RELAXED) >>
               (row % 64) &
           1;
  }

  // Inserts those of the rows whose home is in [first, last). Threads do so at
  // once. Which of two equal keys stays depends on their rows alone, not on
  // timing.
  template <typename Key>
  bool Insert(int64_t begin, int64_t end, uint64_t first, uint64_t last) {
    constexpr int64_t kAhead = 32;
    const Slots slots = slots_;
    const ColumnView keys = keys_.view();
    uint64_t* const stored = slot_bytes_.data<uint64_t>();
    uint64_t hashes[kInsertRows];
    uint16_t offsets[kInsertRows];
    int64_t count = 0;
    const bool takes_all =
        !ignores_ && static_cast<int64_t>(last - first) == slots.capacity;
    for (int64_t row = begin; row < end; ++row) {
      const Key key = KeyAt<Key>(keys, row);
      // The text of later keys. The CPU's own prefetcher stops at each page.
      if constexpr (!std::is_integral_v<Key>)
        __builtin_prefetch(key.data() + 1024);
      const uint64_t hash = hashes[count] = HashKey(key, slots.seed);
      offsets[count] = row - begin;
      count += takes_all || ((slots.Home(hash) - first < last - first) &
                             int{!IsLeftOut(row)});
    }
    for (int64_t i = -kAhead; i < count; ++i) {
      if (i + kAhead < count) slots.Prefetch(slots.Home(hashes[i + kAhead]));
      if (i < 0) continue;
      const int64_t row = begin + offsets[i];
      const uint64_t hash = hashes[i], home = slots.Home(hash);
      for (uint64_t position = home;;) {
        uint64_t slot = __atomic_load_n(stored + position, __ATOMIC_RELAXED);
        if (slot != 0 && !(Slots::HasTag(slot, hash) &&
                           KeysEqual(KeyAt<Key>(keys, Slots::RowOf(slot)),
                                     KeyAt<Key>(keys, row)))) {
          if (++position == home + slots.reach()) return false;
        } else if (slot != 0 &&
                   (Slots::RowOf(slot) > row) == options_.keep_last) {
          LeaveOut(row);
          break;
        } else if (__atomic_compare_exchange_n(
                       stored + position, &slot, Slots::Tag(hash) | (row + 1),
                       false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
          if (slot != 0) LeaveOut(Slots::RowOf(slot));
          break;
        }
      }
    }
    return true;
  }

  const Column keys_;
  const IndexOptions options_;
  Buffer slot_bytes_;
  Buffer left_out_;
  Slots slots_;
  bool ignores_ = false;
  mutable std::atomic<bool> used_up_{false};
};

}  // namespace

uint64_t ProcessSeed() { return absl::HashOf(kRowBits); }

StatusOr<KeyIndex> BuildKeyIndex(Column keys, const Column& ignored,
                                 const IndexOptions& options,
                                 const Workers& workers) {
  if (static_cast<uint64_t>(keys.size()) >= kRowMask)
    return PastLimit("a table holds fewer than ", kRowMask, " keys");
  const auto built = std::make_shared<BuiltIndex>(std::move(keys), options);
  TF_RETURN_IF_ERROR(built->Fill(ignored, workers));
  return BuiltIndex::IndexOf(built);
}

}  // namespace ckpt
