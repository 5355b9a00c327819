#include "cc/io/commit_lock.h"

#include <sys/file.h>
#include <unistd.h>

#include "cc/base/crc32c.h"
#include "cc/io/directory.h"
#include "cc/io/draft.h"
#include "cc/io/file.h"

namespace ckpt {

CommitLock::CommitLock(const std::string& destination)
    : path_(absl::StrCat(DirectoryOf(destination), kDraftPrefix, "lock-",
                         absl::Hex(ExtendCrc(0, Basename(destination))))) {
  static Turn remote;
  if (IsLocal(destination)) {
    // Where no lock can be had, writing goes on without one.
    descriptor_ = HoldDraft(path_);
  } else {
    remote_turn_ = std::unique_lock(remote);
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
