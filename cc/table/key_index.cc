#include "cc/table/key_index.h"

#include "cc/table/key_hash.h"

namespace ckpt {

int64_t KeyIndex::StretchEnd(int64_t row, int64_t limit) const {
  if (size_ == keys_.size) return limit;
  for (const bool held = Holds(row); row < limit && Holds(row) == held;) ++row;
  return row;
}

// A pipeline of four stages, each of which prefetches for the next. They
// advance together, kLag keys apart, so that the work of each hides the cache
// misses of the others.
template <typename Key, typename Element>
void KeyIndex::FindAll(const Element* keys, uint64_t count,
                       int64_t* rows) const {
  constexpr uint64_t kLag = 16, kInFlight = 4 * kLag;
  const Slots slots = slots_;
  const ColumnView stored = keys_;
  uint64_t hashes[kInFlight], positions[kInFlight];
  // Moves on to the next slot with the key's tag, and returns its row.
  const auto candidate = [&](uint64_t i) __attribute__((always_inline)) {
    const uint64_t hash = hashes[i % kInFlight],
                   limit = slots.Home(hash) + slots.reach();
    for (uint64_t position = positions[i % kInFlight]; position < limit;) {
      const uint64_t slot = slots[position++];
      if (slot == 0) break;
      if (!Slots::HasTag(slot, hash)) continue;
      positions[i % kInFlight] = position;
      return Slots::RowOf(slot) < stored.size ? Slots::RowOf(slot) : kNoRow;
    }
    return kNoRow;
  };
  // Until a stage's first key arrives, its `i` wraps around to past `count`.
  for (uint64_t step = 0; step < count + 3 * kLag; ++step) {
    if (const uint64_t i = step; i < count) {
      hashes[i % kInFlight] = HashKey(Key(keys[i]), slots.seed);
      slots.Prefetch(positions[i % kInFlight] =
                         slots.Home(hashes[i % kInFlight]));
    }
    if (const uint64_t i = step - kLag;
        i < count && (rows[i] = candidate(i)) != kNoRow)
      stored.Prefetch(rows[i]);
    if (const uint64_t i = step - 2 * kLag;
        !std::is_integral_v<Key> && i < count && rows[i] != kNoRow) {
      const std::string_view text = stored[rows[i]];
      __builtin_prefetch(text.data());
      __builtin_prefetch(text.data() + text.size());
    }
    if (const uint64_t i = step - 3 * kLag; i < count) {
      while (rows[i] != kNoRow &&
             !KeysEqual(KeyAt<Key>(stored, rows[i]), Key(keys[i])))
        rows[i] = candidate(i);
    }
  }
}

void KeyIndex::Find(const void* keys, int64_t count, int64_t* rows) const {
  switch (keys_.dtype) {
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
