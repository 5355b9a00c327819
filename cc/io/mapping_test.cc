#include <filesystem>

#include "cc/io/file.h"
#include "cc/testing/testing.h"

namespace ckpt {
namespace {

TEST(
    "a page that the file has lost reads as zero, and ends the mapping's use") {
  const std::string contents(20000, 'x'),
      path = WriteFile(NewDirectory() + "/f", contents);
  const FilePtr file = *OpenFile(path, /*mmap=*/true);
  std::filesystem::resize_file(path, 0);
  EXPECT(file->mapped()[15000] == 0);
  WriteFile(path, contents);
  EXPECT(file->CurrentRevision()->mapping_lost);
  EXPECT(!file->MappingPays());
  EXPECT(*file->ReadString(15000, 2) == "xx");
}

}  // namespace

}  // namespace ckpt
