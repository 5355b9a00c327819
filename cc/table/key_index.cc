#include "cc/table/key_index.h"

#include <algorithm>

#include "cc/table/key_hash.h"

namespace ckpt {

struct KeyIndex::Earlier {
  KeyIndex index;
  RowSet removed;
  // Holds the bytes of the later index.
  std::shared_ptr<const IndexStorage> storage;
};

KeyIndex KeyIndex::OfRowNumbers(int64_t rows) {
  return KeyIndex({tensorflow::DT_INT64, sizeof(int64_t), rows}, {}, nullptr,
                  rows, std::make_shared<IndexStorage>());
}

KeyIndex KeyIndex::After(KeyIndex base, RowSet removed) const {
  KeyIndex both(keys_, slots_, nullptr, size_, base.storage_);
  both.size_ += both.first_row_ = base.size() - removed.size();
  both.earlier_ = std::make_shared<Earlier>(
      Earlier{std::move(base), std::move(removed), storage_});
  return both;
}

void KeyIndex::CopyKey(int64_t row, void* out) const {
  if (slots_.data == nullptr) return void(*static_cast<int64_t*>(out) = row);
  if (row >= first_row_) return keys_.CopyTo(row - first_row_, 1, out);
  earlier_->index.CopyKey(earlier_->removed.NthOther(row), out);
}

void KeyIndex::Find(const void* keys, int64_t count, int64_t* rows) const {
  if (!earlier_) return FindOwn(keys, count, rows);
  earlier_->index.Find(keys, count, rows);
  std::vector<int64_t> missed(count);
  int64_t misses = 0;
  for (int64_t i = 0; i < count; ++i) {
    const auto place = earlier_->removed.Find(std::max<int64_t>(rows[i], 0));
    missed[misses] = i, misses += (rows[i] == kNoRow) | place.is_held;
    rows[i] -= place.below;
  }
  Elements buffer(keys_.dtype);
  void* const picked = buffer.Resize(misses);
  PickKeys(keys_.dtype, keys, {missed.data(), size_t(misses)}, picked);
  std::vector<int64_t> own(misses);
  FindOwn(picked, misses, own.data());
  for (int64_t n = 0; n < misses; ++n)
    rows[missed[n]] = own[n] == kNoRow ? kNoRow : first_row_ + own[n];
}

void PickKeys(DataType dtype, const void* keys,
              absl::Span<const int64_t> positions, void* out) {
  for (size_t n = 0; n < positions.size(); ++n) {
    const int64_t i = positions[n];
    if (dtype == tensorflow::DT_STRING) {
      static_cast<tstring*>(out)[n].assign_as_view(
          static_cast<const tstring*>(keys)[i]);
    } else if (dtype == tensorflow::DT_INT32) {
      static_cast<int32_t*>(out)[n] = static_cast<const int32_t*>(keys)[i];
    } else {
      static_cast<int64_t*>(out)[n] = static_cast<const int64_t*>(keys)[i];
    }
  }
}

Status KeyIndex::FindAll(const void* keys, int64_t count, int64_t* rows,
                         const Workers& workers) const {
  return storage_->Read(workers, [&] {
    return workers.ForRanges(count, 2048, [&](int64_t begin, int64_t end) {
      Find(static_cast<const char*>(keys) + begin * ElementSize(keys_.dtype),
           end - begin, rows + begin);
      return OkStatus();
    });
  });
}

Status KeyIndex::CopyKeys(absl::Span<const int64_t> rows, void* keys,
                          const Workers& workers) const {
  const size_t key_size = ElementSize(keys_.dtype);
  return storage_->Read(workers, [&] {
    for (size_t i = 0; i < rows.size(); ++i) {
      if (rows[i] != kNoRow)
        CopyKey(rows[i], static_cast<char*>(keys) + i * key_size);
    }
    return OkStatus();
  });
}

int64_t KeyIndex::StretchEnd(int64_t row, int64_t limit) const {
  if (size_ == rows()) return limit;
  for (const bool held = Holds(row); row < limit && Holds(row) == held;) ++row;
  return row;
}

// A pipeline of four stages, each of which prefetches for the next. They
// advance together, kLag keys apart, so that the work of each hides the cache
// misses of the others.
template <typename Key, typename Element>
void KeyIndex::FindInStages(const Element* keys, uint64_t count,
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
      // Random reads leave the CPU's own prefetcher no room to follow the keys.
      if (i + 2 * kLag < count) __builtin_prefetch(keys + i + 2 * kLag);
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

void KeyIndex::FindOwn(const void* keys, int64_t count, int64_t* rows) const {
  if (slots_.data == nullptr) {
    const auto* numbers = static_cast<const int64_t*>(keys);
    for (int64_t i = 0; i < count; ++i)
      rows[i] = IsRow(numbers[i], size_) ? numbers[i] : kNoRow;
    return;
  }
  switch (keys_.dtype) {
    case tensorflow::DT_INT32:
      return FindInStages<int32_t>(static_cast<const int32_t*>(keys), count,
                                   rows);
    case tensorflow::DT_INT64:
      return FindInStages<int64_t>(static_cast<const int64_t*>(keys), count,
                                   rows);
    default:
      return FindInStages<std::string_view>(static_cast<const tstring*>(keys),
                                            count, rows);
  }
}

}  // namespace ckpt
