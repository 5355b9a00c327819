#ifndef CC_IO_COMMIT_LOCK_H_
#define CC_IO_COMMIT_LOCK_H_

#include <memory>
#include <mutex>
#include <string>

#include "cc/base/fork_safe.h"
#include "cc/io/termination_guard.h"

namespace ckpt {

// Makes writers of one destination of several files commit in turn: all local
// processes, but on another file system only this process's threads.
class CommitLock {
 public:
  explicit CommitLock(const std::string& destination);
  ~CommitLock();

 private:
  const TerminationGuard guard_;
  std::unique_lock<Turn> remote_turn_;
  std::string path_;
  int descriptor_ = -1;
};

}  // namespace ckpt

#endif  // CC_IO_COMMIT_LOCK_H_
