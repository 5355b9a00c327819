#ifndef CC_BASE_SCATTERED_ROWS_H_
#define CC_BASE_SCATTERED_ROWS_H_

#include <cstdint>

#include "cc/base/prefetch.h"

namespace ckpt {

// Row i lies at base + ids[i] * stride, and is null if its id is not below
// `limit`. By default, the ids are thus addresses.
struct ScatteredRows {
  static constexpr int kShortBytes = 128, kShortAhead = 64, kLongAhead = 24;

  // How many rows before its use a row is prefetched. It takes more short rows
  // than long ones to keep the memory busy.
  static constexpr int Ahead(int64_t bytes) {
    return bytes <= kShortBytes ? kShortAhead : kLongAhead;
  }

  [[gnu::always_inline]] const char* operator[](int64_t i) const {
    const uint64_t id = ids[i];
    return reinterpret_cast<const char*>(id < limit ? base + id * stride : 0);
  }

  // The most cache lines that a row's prefetched part can touch.
  [[gnu::always_inline]] uint64_t Lines(int64_t bytes) const {
    const uint64_t bits = base | stride | 64, alignment = bits & -bits;
    return (64 - alignment + LastPrefetched(bytes)) / 64 + 1;
  }

  // For a loop that has reached row i. Ahead(bytes) more ids must follow. If
  // kLines is not 0, it stands for Lines(bytes), and saves the loop a few
  // branches for each row.
  template <int kLines = 0>
  [[gnu::always_inline]] void PrefetchAhead(int64_t i, int64_t bytes) const {
    const uint64_t lines = kLines != 0 ? kLines : Lines(bytes);
    // Random reads leave the CPU's own prefetcher no room to follow the ids.
    __builtin_prefetch(reinterpret_cast<const void*>(
        reinterpret_cast<uintptr_t>(ids + i) + 1024));
    // Rows of two lines are short, so their loop is spared this branch.
    if (kLines != 2 && bytes > kShortBytes)
      return Prefetch<3>(i + kLongAhead, bytes, lines);
    Prefetch<2>(i + kShortAhead, bytes, lines);
    // Some CPUs drop requests for short rows while the TLB is busy. So such a
    // row is asked for again, at last into the first level. A long row would
    // take a third longer that way.
    if (kLines == 2) Prefetch<2>(i + 16, bytes, lines);
    Prefetch<3>(i + 8, bytes, lines);
  }

  const int64_t* ids;
  uintptr_t base = 0;
  uint64_t stride = 1, limit = UINT64_MAX;

 private:
  static constexpr uint64_t LastPrefetched(int64_t bytes) {
    return (bytes < 512 ? bytes : 512) - 1;
  }

  // As PrefetchRow, in fewer instructions, so that more misses overlap. It
  // checks no id, since a prefetch of any address is harmless.
  template <int kLocality>
  [[gnu::always_inline]] void Prefetch(int64_t i, int64_t bytes,
                                       uint64_t lines) const {
    const uintptr_t start = base + ids[i] * stride;
#pragma GCC unroll 8
    for (uint64_t line = 0; line < 8; ++line) {
      if (line + 1 >= lines) break;
      __builtin_prefetch(reinterpret_cast<const void*>(start + 64 * line), 0,
                         kLocality);
    }
    __builtin_prefetch(
        reinterpret_cast<const void*>(start + LastPrefetched(bytes)), 0,
        kLocality);
  }
};

}  // namespace ckpt

#endif  // CC_BASE_SCATTERED_ROWS_H_
