#ifndef CC_IO_FILE_HEAD_H_
#define CC_IO_FILE_HEAD_H_

#include <algorithm>
#include <string>

#include "absl/strings/match.h"
#include "cc/io/file.h"

namespace ckpt {

// A file and its first bytes, which tell most kinds of file apart.
struct FileHead {
  static StatusOr<FileHead> Of(FilePtr file) {
    TF_ASSIGN_OR_RETURN(
        std::string bytes,
        file->ReadString(0, std::min<uint64_t>(file->size(), 512)));
    return FileHead{std::move(file), std::move(bytes)};
  }

  const std::string& path() const { return file->path(); }

  FilePtr file;
  std::string bytes;
};

// Refuses the few lines that Git leaves in place of a file that it did not
// fetch.
inline Status RefuseLfsPointer(const File& file) {
  constexpr uint64_t kShortest = 100, kLongest = 1024;
  if (file.size() < kShortest || file.size() > kLongest) return OkStatus();
  TF_ASSIGN_OR_RETURN(const std::string start, file.ReadString(0, kShortest));
  if (!absl::StartsWith(start, "version https://git-lfs") ||
      !absl::StrContains(start, "\noid "))
    return OkStatus();
  return InvalidArgument(
      Quote(file.path()),
      " is a Git LFS pointer, not the data. Run `git lfs pull`");
}

}  // namespace ckpt

#endif  // CC_IO_FILE_HEAD_H_
