#include "cc/io/file.h"

#include "absl/strings/match.h"
#include "cc/io/remote_file.h"
#include "cc/testing/testing.h"

namespace ckpt {
namespace {

TEST("a local read that comes up short is damage") {
  const std::string path = WriteFile(NewDirectory() + "/f", "0123456789");
  const FilePtr file = *OpenFile(path);
  std::filesystem::resize_file(path, 6);
  EXPECT(*file->ReadString(2, 4) == "2345");
  EXPECT(absl::IsDataLoss(file->ReadString(2, 5).status()));
}

TEST("a remote read that comes up short never passes for a whole one") {
  testfs_reset();
  const FilePtr file =
      *OpenFile("testfs://" + WriteFile(NewDirectory() + "/f", "0123456789"));
  testfs_fail("read", "", 0, 0, 1);
  EXPECT(absl::IsUnavailable(file->ReadString(0, 10).status()));
  EXPECT(*file->ReadString(0, 10) == "0123456789");
}

TEST("a remote fault keeps its code and names the file") {
  testfs_reset();
  const FilePtr file =
      *OpenFile("testfs://" + WriteFile(NewDirectory() + "/f", "01"));
  testfs_fail("", "", static_cast<int>(absl::StatusCode::kUnavailable), 0, 2);
  for (const Status& status :
       {file->ReadString(0, 2).status(), file->CheckIntact()}) {
    EXPECT(absl::IsUnavailable(status));
    EXPECT(absl::StrContains(status.message(), file->path()));
  }
  ASSERT_OK(file->CheckIntact());
}

TEST("only GCS with its default buffer gets advice") {
  unsetenv("GCS_READ_CACHE_BLOCK_SIZE_MB");
  EXPECT(absl::StrContains(ScatteredReadAdvice("gs://b/c"), "SIZE_MB=0"));
  EXPECT(ScatteredReadAdvice("testfs:///c").empty());
  setenv("GCS_READ_CACHE_BLOCK_SIZE_MB", "0", 1);
  EXPECT(ScatteredReadAdvice("gs://b/c").empty());
}

}  // namespace
}  // namespace ckpt
