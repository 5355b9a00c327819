#include "cc/io/scratch_file.h"

#include <unistd.h>

#include <utility>

#include "cc/io/directory.h"
#include "cc/io/local_file.h"

namespace ckpt {

ScratchFile::~ScratchFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

Status ScratchFile::Append(std::string_view bytes) {
  if (pending_.size() + bytes.size() <= 32 << 10) {
    pending_ += bytes;
    return OkStatus();
  }
  TF_RETURN_IF_ERROR(Write(pending_));
  pending_.clear();
  return Write(bytes);
}

Status ScratchFile::Write(std::string_view bytes) {
  if (descriptor_ < 0) {
    TF_ASSIGN_OR_RETURN(descriptor_, CreateUnnamedFile(directory_));
  }
  return WriteUnnamedFile(descriptor_, bytes, directory_);
}

std::string ScratchDirectoryFor(const std::string& destination) {
  if (!IsLocal(destination)) return TemporaryDirectory();
  std::string directory = Parent(destination);
  while (!directory.empty() && !IsDirectory(directory))
    directory = Parent(directory);
  return JoinPath(directory, "");
}

StatusOr<FilePtr> ScratchFile::Finish() {
  if (descriptor_ < 0) return MemoryFile(path_, std::move(pending_));
  TF_RETURN_IF_ERROR(Write(pending_));
  return AdoptLocalFile(path_, std::exchange(descriptor_, -1), /*mmap=*/true);
}

}  // namespace ckpt
