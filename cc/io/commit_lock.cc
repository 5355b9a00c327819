#include "cc/io/commit_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cc/base/crc32c.h"
#include "cc/io/directory.h"
#include "cc/io/file.h"

namespace ckpt {

CommitLock::CommitLock(const std::string& destination)
    : path_(JoinPath(Parent(destination),
                     absl::StrCat(".lock-", absl::Hex(ExtendCrc(
                                                0, Basename(destination)))))) {
  static Turn remote;
  if (!IsLocal(destination)) {
    remote_turn_ = std::unique_lock(remote);
    return;
  }
  // Where no lock can be had, writing goes on without one.
  while ((descriptor_ =
              open(path_.c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0666)) >= 0) {
    const bool locked = flock(descriptor_, LOCK_EX) == 0;
    if (!locked && errno != EINTR) return;
    // The holder before may have removed this file.
    struct stat held, named;
    if (locked && fstat(descriptor_, &held) == 0 &&
        stat(path_.c_str(), &named) == 0 && held.st_ino == named.st_ino)
      return;
    close(descriptor_);
  }
}

CommitLock::~CommitLock() {
  if (descriptor_ < 0) return;
  unlink(path_.c_str());
  // A forked child may share the descriptor, so closing it is not enough.
  flock(descriptor_, LOCK_UN);
  close(descriptor_);
}

}  // namespace ckpt
