#include "cc/base/buffer.h"

#include <filesystem>
#include <fstream>

#include "cc/testing/testing.h"

namespace ckpt {
namespace {

TEST("a buffer that spills keeps its bytes, and leaves no file") {
  const std::string directory = NewDirectory();
  Buffer buffer(directory);
  constexpr size_t kStep = 8'000'001;
  for (int i = 0; i < 20; ++i) {
    ASSERT_OK(buffer.Grow(kStep));
    EXPECT(buffer.data()[buffer.size() - 1] == 0);
    buffer.data()[buffer.size() - 1] = i + 1;
  }
  for (int i = 1; i <= 20; ++i) EXPECT(buffer.data()[i * kStep - 1] == i);
  EXPECT(std::filesystem::is_empty(directory));
}

TEST("supplying pages changes neither the size nor a byte") {
  for (const std::string& directory : {std::string(), NewDirectory()}) {
    Buffer buffer(directory);
    constexpr size_t kStep = 1'000'003;
    for (size_t i = 0; i < 60; ++i) {
      ASSERT_OK(i % 7 ? buffer.SupplyAhead(ThreadWorkers(3))
                      : buffer.Supply(i * 100'000, ThreadWorkers(3)));
      ASSERT_OK(buffer.Grow(kStep));
      std::fill_n(buffer.data() + i * kStep, kStep, 1);
    }
    EXPECT(std::count(buffer.data(), buffer.data() + buffer.size(), 1) ==
           60 * kStep);
    EXPECT(buffer.size() == 60 * kStep);
  }
}

int FilesMappedIn(const std::string& directory) {
  std::ifstream maps("/proc/self/maps");
  int count = 0;
  for (std::string line; std::getline(maps, line);)
    count += line.find(directory) != std::string::npos;
  return count;
}

TEST("a buffer gives back the files behind its start, and keeps the rest") {
  const std::string directory = std::filesystem::canonical(NewDirectory());
  Buffer buffer(directory);
  for (int i = 0; i < 160; ++i) ASSERT_OK(buffer.Grow(1 << 20));
  constexpr size_t kFirstKept = (100 << 20) - 1;
  buffer.data()[kFirstKept] = 7;
  const int files = FilesMappedIn(directory);
  buffer.GiveBack(kFirstKept);
  EXPECT(buffer.data()[kFirstKept] == 7);
  EXPECT(FilesMappedIn(directory) < files / 2);
}

TEST("a buffer that cannot spill says so") {
  Buffer buffer(NewDirectory() + "/absent");
  ASSERT_OK(buffer.Grow(15 << 20));
  EXPECT(absl::IsResourceExhausted(buffer.Grow(15 << 20)));
}

}  // namespace
}  // namespace ckpt
