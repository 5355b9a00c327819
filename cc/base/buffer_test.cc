#include "cc/base/buffer.h"

#include <filesystem>

#include "cc/testing/testing.h"

namespace ckpt {
namespace {

TEST("a buffer that spills keeps its bytes, and leaves no file") {
  const std::string directory = NewDirectory();
  Buffer buffer(directory);
  constexpr size_t kStep = 3'000'001;
  for (int i = 0; i < 20; ++i) {
    ASSERT_OK(buffer.Grow(kStep));
    EXPECT(buffer.data()[buffer.size() - 1] == 0);
    buffer.data()[buffer.size() - 1] = i + 1;
  }
  for (int i = 1; i <= 20; ++i) EXPECT(buffer.data()[i * kStep - 1] == i);
  EXPECT(std::filesystem::is_empty(directory));
}

TEST("a buffer that cannot spill says so") {
  Buffer buffer(NewDirectory() + "/absent");
  ASSERT_OK(buffer.Grow(15 << 20));
  EXPECT(absl::IsResourceExhausted(buffer.Grow(15 << 20)));
}

}  // namespace
}  // namespace ckpt
