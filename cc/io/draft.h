// Drafts are the hidden files and folders that a writer works in. One that its
// process left behind is cleared by the next that writes in that directory.
#ifndef CC_IO_DRAFT_H_
#define CC_IO_DRAFT_H_

#include <sys/types.h>
#include <unistd.h>

#include <memory>
#include <string>
#include <string_view>

#include "cc/base/status.h"

namespace ckpt {

inline constexpr std::string_view kDraftPrefix = ".ckpt-draft-";

// An unused name. It says which process chose it, and when, since a remote file
// system has no locks to show that a draft is in use.
std::string NewDraftPath(const std::string& directory);

// Opens or creates a local draft, and waits for its lock, which keeps it from
// being cleared. Returns the descriptor, or -1 and sets errno.
int HoldDraft(const std::string& path);

// Removes this user's drafts whose process has ended, after completing any
// switch of files that one was making. Errors are left for a later try.
void ClearLeftovers(const std::string& directory);

// A folder that is removed with this object, though not by a forked child.
class DraftFolder {
 public:
  static StatusOr<std::unique_ptr<DraftFolder>> In(const std::string& directory,
                                                   mode_t mode = 0777);
  ~DraftFolder();

  const std::string& path() const { return path_; }

 private:
  explicit DraftFolder(std::string name);

  // Locally this is a file that holds the lock, as a folder cannot on NFS.
  const std::string name_;
  const std::string path_;
  const pid_t owner_ = getpid();
  int descriptor_ = -1;
};

}  // namespace ckpt

#endif  // CC_IO_DRAFT_H_
