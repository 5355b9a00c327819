#include "cc/io/line_blocks.h"

#include "cc/testing/testing.h"

namespace ckpt {
namespace {

TEST("a failed read is an error, never the end of the text") {
  std::string text;
  for (int line = 0; line < 20; ++line)
    absl::StrAppend(&text, "line ", line, "\n");
  const std::string path = "testfs://" + WriteFile(NewDirectory() + "/f", text);
  const auto read_all = [&]() -> StatusOr<std::string> {
    TF_ASSIGN_OR_RETURN(const auto blocks, LineBlocks::Open(path, 16));
    for (std::string all;;) {
      TF_ASSIGN_OR_RETURN(const std::string_view block, blocks->Next());
      if (block.empty()) return all;
      all += block;
    }
  };
  testfs_reset();
  EXPECT(*read_all() == text);
  for (int64_t after = testfs_count("read") - 1; after >= 0; --after) {
    for (int code : {0, static_cast<int>(absl::StatusCode::kUnavailable)}) {
      testfs_reset();
      testfs_fail("read", "", code, after, 1);
      EXPECT(!read_all().ok());
    }
  }
}

}  // namespace
}  // namespace ckpt
