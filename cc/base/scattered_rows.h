#ifndef CC_BASE_SCATTERED_ROWS_H_
#define CC_BASE_SCATTERED_ROWS_H_

#include <cstdint>

#include "cc/base/prefetch.h"

namespace ckpt {

// Row i lies at base + ids[i] * stride, and is null if its id is not below
// `limit`. By default, the ids are thus addresses.
struct ScatteredRows {
  static constexpr int kShortBytes = 128, kShortAhead = 64, kLongAhead = 32;

  // How many rows before its use a row is prefetched. It takes more short rows
  // than long ones to keep the memory busy.
  static constexpr int Ahead(int64_t bytes) {
    return bytes <= kShortBytes ? kShortAhead : kLongAhead;
  }

  [[gnu::always_inline]] const char* operator[](int64_t i) const {
    const uint64_t id = ids[i];
    return reinterpret_cast<const char*>(id < limit ? base + id * stride : 0);
  }

  // For a loop that has reached row i. Ahead(bytes) more ids must follow.
  [[gnu::always_inline]] void PrefetchAhead(int64_t i, int64_t bytes) const {
    // Random reads leave the CPU's own prefetcher no room to follow the ids.
    __builtin_prefetch(reinterpret_cast<const void*>(
        reinterpret_cast<uintptr_t>(ids + i) + 1024));
    Prefetch<2>(i + Ahead(bytes), bytes);
    // Some CPUs drop requests while the TLB is busy. So each row is asked for
    // again, this time into the first-level cache.
    Prefetch<3>(i + 8, bytes);
  }

  const int64_t* ids;
  uintptr_t base = 0;
  uint64_t stride = 1, limit = UINT64_MAX;

 private:
  // As PrefetchRow, in fewer instructions, so that more misses overlap. It
  // checks no id, since a prefetch of any address is harmless.
  template <int kLocality>
  [[gnu::always_inline]] void Prefetch(int64_t i, int64_t bytes) const {
    const uint64_t bits = base | stride | 64, alignment = bits & -bits,
                   last = (bytes < 512 ? bytes : 512) - 1,
                   lines_before_last = (64 - alignment + last) / 64;
    const uintptr_t start = base + ids[i] * stride;
#pragma GCC unroll 8
    for (uint64_t line = 0; line < 8; ++line) {
      if (line >= lines_before_last) break;
      __builtin_prefetch(reinterpret_cast<const void*>(start + 64 * line), 0,
                         kLocality);
    }
    __builtin_prefetch(reinterpret_cast<const void*>(start + last), 0,
                       kLocality);
  }
};

}  // namespace ckpt

#endif  // CC_BASE_SCATTERED_ROWS_H_
