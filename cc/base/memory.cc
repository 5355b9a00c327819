#include "cc/base/memory.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace ckpt {
namespace {

using Words = std::vector<std::string>;

std::vector<Words> LinesOf(const std::string& path, absl::ByAnyChar between) {
  std::ifstream file(path);
  std::vector<Words> lines;
  for (std::string line; std::getline(file, line);)
    lines.push_back(absl::StrSplit(line, between));
  return lines;
}

// The number after `label` at the start of a line, or without one the first.
std::optional<int64_t> NumberIn(const std::string& path,
                                std::string_view label = "") {
  for (const Words& line : LinesOf(path, absl::ByAnyChar(" \t"))) {
    if (!label.empty() && line[0] != label) continue;
    for (const std::string& word : line) {
      if (int64_t number; absl::SimpleAtoi(word, &number)) return number;
    }
  }
  return std::nullopt;
}

bool NamesMemory(std::string_view list) {
  return absl::c_linear_search(Words(absl::StrSplit(list, ',')), "memory");
}

// Lowers `memory` to the limits of the process's cgroup and all above it.
void ApplyCgroups(const std::string& root, bool version_2, Memory& memory) {
  std::optional<std::string> own;
  for (const Words& line :
       LinesOf(root + "/proc/self/cgroup", absl::ByAnyChar("\n"))) {
    const Words fields = absl::StrSplit(line[0], absl::MaxSplits(':', 2));
    if (fields.size() == 3 &&
        (version_2 ? fields[1].empty() : NamesMemory(fields[1])))
      own = fields[2];
  }
  for (const Words& mount :
       LinesOf(root + "/proc/self/mountinfo", absl::ByAnyChar(" "))) {
    if (!own || mount.size() < 10 ||
        mount.end()[-3] != (version_2 ? "cgroup2" : "cgroup") ||
        !(version_2 || NamesMemory(mount.back())))
      continue;
    // A container's mount shows only its own part of the tree.
    std::string_view below = *own;
    if (!absl::ConsumePrefix(&below, absl::StripSuffix(mount[3], "/")))
      below = "";
    for (;; below = below.substr(0, below.rfind('/'))) {
      const std::string files =
          root + mount[4] + std::string(below) + "/memory.";
      for (const char* name : {"max", "high", "limit_in_bytes"}) {
        const std::optional<int64_t> limit = NumberIn(files + name);
        if (!limit || *limit > INT64_MAX / 2) continue;
        const int64_t used =
            NumberIn(files + "stat", version_2 ? "anon" : "total_rss")
                .value_or(0) +
            NumberIn(files + "stat", version_2 ? "shmem" : "total_shmem")
                .value_or(0);
        memory = {std::min(memory.total, *limit),
                  std::min(memory.room, *limit - used)};
      }
      if (below.find('/') == below.npos) break;
    }
  }
}

}  // namespace

Memory MeasureMemory(const std::string& root) {
  const int64_t machine = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  Memory memory{machine, NumberIn(root + "/proc/meminfo", "MemAvailable:")
                                 .value_or(machine / 1024) *
                             1024};
  for (const bool version_2 : {false, true})
    ApplyCgroups(root, version_2, memory);
  if (rlimit data; getrlimit(RLIMIT_DATA, &data) == 0 &&
                   data.rlim_cur < static_cast<rlim_t>(INT64_MAX)) {
    const int64_t used =
        NumberIn(root + "/proc/self/status", "VmData:").value_or(0) * 1024;
    memory.room = std::min<int64_t>(memory.room, data.rlim_cur - used);
  }
  return memory;
}

}  // namespace ckpt
