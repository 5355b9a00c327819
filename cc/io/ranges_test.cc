#include "cc/io/ranges.h"

#include <thread>

#include "cc/testing/testing.h"

namespace ckpt {
namespace {

TEST("near ranges share a request, and far ones do not") {
  std::string contents(1 << 20, '.');
  contents.replace(10, 2, "ab").replace(500, 1, "c").replace(900000, 2, "de");
  const FilePtr file =
      *OpenFile("testfs://" + WriteFile(NewDirectory() + "/f", contents));
  const std::vector<ByteRange> ranges = {{10, 2}, {500, 1}, {900000, 2}};
  testfs_reset();
  std::string found;
  ASSERT_OK(VisitRanges(*file, ranges, [&](size_t i, const char* bytes) {
    found.append(bytes, ranges[i].size);
    return OkStatus();
  }));
  EXPECT(found == "abcde");
  EXPECT(testfs_count("read") == 2);
  EXPECT(testfs_count("bytes_read") == 491 + 2);
}

TEST("reads are cold where their thread slept") {
  ColdCacheDetector detector;
  std::this_thread::sleep_for(std::chrono::milliseconds(1));
  EXPECT(!detector.TurnedCold(1));
  EXPECT(detector.TurnedCold(2));
  EXPECT(!detector.TurnedCold(1000));
}

}  // namespace
}  // namespace ckpt
