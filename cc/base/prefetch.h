#ifndef CC_BASE_PREFETCH_H_
#define CC_BASE_PREFETCH_H_

#include <cstdint>

namespace ckpt {

// Starts loading a row, or the start of a long one. It goes to the second-level
// cache, since the rows in flight would crowd the first. Unless it is inlined
// early, GCC takes it for a function without effect and drops the calls.
[[gnu::always_inline]] inline void PrefetchRow(const void* row, int64_t bytes) {
  if (row == nullptr) return;
  const uintptr_t start = reinterpret_cast<uintptr_t>(row);
  // Each line needs an instruction of its own. In a loop, some CPUs see a
  // stride and fetch on past the row, which takes up to twice the time.
#pragma GCC unroll 8
  for (uintptr_t offset = 0; offset < 512; offset += 64) {
    const uintptr_t line = (start & ~uintptr_t{63}) + offset;
    if (line >= start + bytes) break;
    __builtin_prefetch(reinterpret_cast<const void*>(line), 0, 2);
  }
}

// For output that is written in order, a row at a time. Random reads leave the
// CPU's own prefetcher no room to follow it.
[[gnu::always_inline]] inline void PrefetchOutput(const void* row,
                                                  int64_t bytes) {
  for (int64_t at = 0; at < bytes && at < 1024; at += 64)
    __builtin_prefetch(static_cast<const char*>(row) + at + 2048, 1);
}

}  // namespace ckpt

#endif  // CC_BASE_PREFETCH_H_
