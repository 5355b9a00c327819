#include "cc/table/key_index.h"

#include <algorithm>

#include "absl/numeric/bits.h"
#include "absl/numeric/int128.h"
#include "cc/table/key_hash.h"

namespace ckpt {
namespace {

constexpr int kRowBits = 40;
constexpr uint64_t kRowMask = (uint64_t{1} << kRowBits) - 1;
// The most rows in one call of Insert.
constexpr int64_t kInsertRows = 2048;

uint64_t Tag(uint64_t hash) { return hash << kRowBits; }
bool HasTag(uint64_t slot, uint64_t hash) {
  return (slot & ~kRowMask) == Tag(hash);
}
int64_t RowOf(uint64_t slot) {
  return static_cast<int64_t>(slot & kRowMask) - 1;
}

// Most probes end within four slots of their start.
[[gnu::always_inline]] inline void PrefetchProbe(const uint64_t* home) {
  __builtin_prefetch(home);
  __builtin_prefetch(home + 4);
}

template <typename Key>
Key KeyAt(const Column& keys, int64_t row) {
  if constexpr (std::is_integral_v<Key>) {
    Key key;
    std::memcpy(&key, keys[row].data(), sizeof key);
    return key;
  } else {
    return keys[row];
  }
}

}  // namespace

uint64_t KeyIndex::Home(uint64_t hash) const {
  return absl::Uint128High64(absl::uint128(hash) * capacity_);
}

void KeyIndex::LeaveOut(int64_t row) {
  __atomic_fetch_or(left_out_.data<uint64_t>() + row / 64,
                    uint64_t{1} << (row % 64), __ATOMIC_RELAXED);
}

// Threads insert at once. Which of two equal keys stays depends on their rows
// alone, so the result does not depend on timing.
template <typename Key>
void KeyIndex::Insert(int64_t begin, int64_t end, bool keep_last) {
  constexpr int64_t kAhead = 32;
  uint64_t* slots = slots_.data<uint64_t>();
  const auto insert = [&](int64_t row,
                          uint64_t hash) __attribute__((always_inline)) {
    for (uint64_t position = Home(hash);;) {
      uint64_t slot = __atomic_load_n(slots + position, __ATOMIC_RELAXED);
      if (slot != 0 &&
          !(HasTag(slot, hash) && KeysEqual(KeyAt<Key>(keys_, RowOf(slot)),
                                            KeyAt<Key>(keys_, row)))) {
        position = Next(position);
      } else if (slot != 0 && (RowOf(slot) > row) == keep_last) {
        return LeaveOut(row);
      } else if (__atomic_compare_exchange_n(
                     slots + position, &slot, Tag(hash) | (row + 1), false,
                     __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
        if (slot != 0) LeaveOut(RowOf(slot));
        return;
      }
    }
  };
  uint64_t hashes[kInsertRows];
  for (int64_t row = begin; row < end; ++row)
    hashes[row - begin] = HashKey(KeyAt<Key>(keys_, row));
  for (int64_t row = begin - kAhead; row < end; ++row) {
    if (row + kAhead < end)
      PrefetchProbe(slots + Home(hashes[row + kAhead - begin]));
    if (row < begin) continue;
    const uint64_t ignored = __atomic_load_n(
        left_out_.data<uint64_t>() + row / 64, __ATOMIC_RELAXED);
    if (!(ignored >> (row % 64) & 1)) insert(row, hashes[row - begin]);
  }
}

StatusOr<KeyIndex> KeyIndex::Build(Column keys, const Column& ignored,
                                   bool keep_last, const Workers& workers) {
  KeyIndex index(std::move(keys));
  const int64_t rows = index.keys_.size(), words = rows / 64 + 1;
  if (static_cast<uint64_t>(rows) >= kRowMask)
    return PastLimit("a table holds fewer than ", kRowMask, " keys");
  // 70% full at most; the spare slots end every probe, and every prefetch.
  index.capacity_ = rows * 10 / 7 + 1;
  TF_RETURN_IF_ERROR(
      index.slots_.Grow((index.capacity_ + 4) * sizeof(uint64_t)));
  TF_RETURN_IF_ERROR(index.left_out_.Grow(words * sizeof(uint64_t)));
  // A page that is read before it is written is faulted in twice.
  TF_RETURN_IF_ERROR(workers.ForRanges(
      index.slots_.size(), 2 << 20, [&](int64_t begin, int64_t end) {
        for (int64_t at = begin; at < end; at += 4096)
          index.slots_.data()[at] = 0;
        return OkStatus();
      }));

  const auto ignored_keys = SetOf(ignored);
  TF_RETURN_IF_ERROR(
      workers.ForRanges(rows, kInsertRows, [&](int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end && !ignored_keys.empty(); ++row) {
          if (ignored_keys.contains(index.keys_[row])) index.LeaveOut(row);
        }
        switch (index.keys_.dtype()) {
          case tensorflow::DT_INT32:
            index.Insert<int32_t>(begin, end, keep_last);
            break;
          case tensorflow::DT_INT64:
            index.Insert<int64_t>(begin, end, keep_last);
            break;
          default:
            index.Insert<std::string_view>(begin, end, keep_last);
        }
        return OkStatus();
      }));
  index.size_ = rows;
  for (int64_t word = 0; word < words; ++word)
    index.size_ -= absl::popcount(index.left_out_.data<uint64_t>()[word]);
  return index;
}

// A pipeline of four stages, each of which prefetches for the next. They
// advance together, kLag keys apart, so that the work of each hides the cache
// misses of the others.
template <typename Key, typename Element>
void KeyIndex::FindAll(const Element* keys, uint64_t count,
                       int64_t* rows) const {
  constexpr uint64_t kLag = 16, kInFlight = 4 * kLag;
  const uint64_t* slots = slots_.data<uint64_t>();
  uint64_t hashes[kInFlight], positions[kInFlight];
  // Moves on to the next slot with the key's tag, and returns its row.
  const auto candidate = [&](uint64_t i) __attribute__((always_inline)) {
    uint64_t position = positions[i % kInFlight];
    while (slots[position] != 0 &&
           !HasTag(slots[position], hashes[i % kInFlight]))
      position = Next(position);
    positions[i % kInFlight] = Next(position);
    return RowOf(slots[position]);
  };
  // Until a stage's first key arrives, its `i` wraps around to past `count`.
  for (uint64_t step = 0; step < count + 3 * kLag; ++step) {
    if (const uint64_t i = step; i < count) {
      hashes[i % kInFlight] = HashKey(Key(keys[i]));
      positions[i % kInFlight] = Home(hashes[i % kInFlight]);
      PrefetchProbe(slots + positions[i % kInFlight]);
    }
    if (const uint64_t i = step - kLag;
        i < count && (rows[i] = candidate(i)) != kNoRow)
      keys_.Prefetch(rows[i]);
    if (const uint64_t i = step - 2 * kLag;
        !std::is_integral_v<Key> && i < count && rows[i] != kNoRow) {
      const std::string_view stored = keys_[rows[i]];
      __builtin_prefetch(stored.data());
      __builtin_prefetch(stored.data() + stored.size());
    }
    if (const uint64_t i = step - 3 * kLag; i < count) {
      while (rows[i] != kNoRow &&
             !KeysEqual(KeyAt<Key>(keys_, rows[i]), Key(keys[i])))
        rows[i] = candidate(i);
    }
  }
}

void KeyIndex::Find(const void* keys, int64_t count, int64_t* rows) const {
  switch (keys_.dtype()) {
    case tensorflow::DT_INT32:
      return FindAll<int32_t>(static_cast<const int32_t*>(keys), count, rows);
    case tensorflow::DT_INT64:
      return FindAll<int64_t>(static_cast<const int64_t*>(keys), count, rows);
    default:
      return FindAll<std::string_view>(static_cast<const tstring*>(keys), count,
                                       rows);
  }
}

}  // namespace ckpt
