#include "cc/base/unnamed_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

namespace ckpt {
namespace {

Status NoRoomIn(const std::string& directory) {
  return PastLimit("cannot write a temporary file in ", Quote(directory), ": ",
                   std::strerror(errno));
}

}  // namespace

StatusOr<int> CreateUnnamedFile(const std::string& directory) {
  // It is named as in cc/io/draft.h, should a kill come before the unlink.
  std::string name = directory + "/.ckpt-draft-XXXXXX";
  const int descriptor = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0) return NoRoomIn(directory);
  unlink(name.c_str());
  return descriptor;
}

Status ReserveUnnamedFile(int descriptor, uint64_t bytes,
                          const std::string& directory) {
  while ((errno = posix_fallocate(descriptor, 0, bytes)) == EINTR) {
  }
  return errno == 0 ? OkStatus() : NoRoomIn(directory);
}

Status WriteUnnamedFile(int descriptor, std::string_view bytes,
                        const std::string& directory) {
  while (!bytes.empty()) {
    const ssize_t done =
        TEMP_FAILURE_RETRY(write(descriptor, bytes.data(), bytes.size()));
    if (done < 0) return NoRoomIn(directory);
    bytes.remove_prefix(done);
  }
  return OkStatus();
}

Status CloseUnnamedFile(int descriptor, const std::string& directory) {
  return close(descriptor) == 0 ? OkStatus() : NoRoomIn(directory);
}

std::string TemporaryDirectory() {
  const char* directory = std::getenv("TMPDIR");
  return directory != nullptr && *directory != '\0' ? directory : "/tmp";
}

}  // namespace ckpt
