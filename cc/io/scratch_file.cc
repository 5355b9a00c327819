#include "cc/io/scratch_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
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
  const auto failed = [&] {
    return PastLimit("cannot write a temporary file for ", Quote(path_),
                     " under TMPDIR: ", std::strerror(errno));
  };
  if (descriptor_ < 0) {
    const char* directory = std::getenv("TMPDIR");
    std::string name = JoinPath(
        directory != nullptr && *directory != '\0' ? directory : "/tmp",
        "ckpt-XXXXXX");
    if ((descriptor_ = mkostemp(name.data(), O_CLOEXEC)) < 0) return failed();
    unlink(name.c_str());
  }
  while (!bytes.empty()) {
    const ssize_t done =
        TEMP_FAILURE_RETRY(write(descriptor_, bytes.data(), bytes.size()));
    if (done < 0) return failed();
    bytes.remove_prefix(done);
  }
  return OkStatus();
}

StatusOr<FilePtr> ScratchFile::Finish() {
  if (descriptor_ < 0) return MemoryFile(path_, std::move(pending_));
  TF_RETURN_IF_ERROR(Write(pending_));
  return AdoptLocalFile(path_, std::exchange(descriptor_, -1), /*mmap=*/true);
}

}  // namespace ckpt
