// How much memory this process may use: the least that the machine, any of its
// cgroups of either version, or its own data limit allows.
#ifndef CC_BASE_MEMORY_H_
#define CC_BASE_MEMORY_H_

#include <cstdint>
#include <string>

namespace ckpt {

struct Memory {
  // For the process and its page cache together.
  int64_t total;
  // What it can still allocate, if the page cache gives way.
  int64_t room;
};

// Reads a few files of the kernel, which lie under `root`.
Memory MeasureMemory(const std::string& root = "");

}  // namespace ckpt

#endif  // CC_BASE_MEMORY_H_
