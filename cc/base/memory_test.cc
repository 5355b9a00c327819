#include "cc/base/memory.h"

#include <map>

#include "cc/testing/testing.h"

namespace ckpt {
namespace {

Memory MemoryWith(std::map<std::string, std::string> files) {
  const std::string root = NewDirectory();
  files["/proc/meminfo"] = "MemFree:  1 kB\nMemAvailable:     9000 kB\n";
  for (const auto& [path, contents] : files) {
    std::filesystem::create_directories(
        std::filesystem::path(root + path).parent_path());
    WriteFile(root + path, contents);
  }
  return MeasureMemory(root);
}

TEST("without a cgroup, the room is what the machine has available") {
  EXPECT(MemoryWith({}).room == 9000 * 1024);
}

TEST("the tightest of nested version 2 cgroups counts") {
  const Memory memory = MemoryWith(
      {{"/proc/self/cgroup", "0::/pod/a:b/job\n"},
       {"/proc/self/mountinfo",
        "22 1 8:1 / / rw - ext4 /dev/a rw\n"
        "30 22 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"},
       {"/cg/pod/a:b/job/memory.max", "max\n"},
       {"/cg/pod/a:b/memory.high", "5000\n"},
       {"/cg/pod/a:b/memory.stat", "anon 100\nfile 4000\nshmem 0\n"},
       {"/cg/pod/memory.max", "8000\n"},
       {"/cg/pod/memory.stat", "anon_thp 1\nanon 6000\nshmem 500\n"}});
  EXPECT(memory.total == 5000);
  EXPECT(memory.room == 1500);
}

TEST("a version 1 cgroup is found below the part that a container mounts") {
  const Memory memory = MemoryWith(
      {{"/proc/self/cgroup", "5:cpu:/x\n4:memory:/docker/abc/job\n0::/\n"},
       {"/proc/self/mountinfo",
        "39 36 0:35 / /cg/cpu rw - cgroup cgroup rw,cpu\n"
        "40 36 0:36 /docker/abc /cg/memory ro - cgroup cgroup rw,memory\n"},
       {"/cg/memory/memory.limit_in_bytes", "9223372036854771712\n"},
       {"/cg/memory/job/memory.limit_in_bytes", "4096\n"},
       {"/cg/memory/job/memory.stat", "rss 1\ntotal_rss 96\n"}});
  EXPECT(memory.total == 4096);
  EXPECT(memory.room == 4000);
}

}  // namespace
}  // namespace ckpt
