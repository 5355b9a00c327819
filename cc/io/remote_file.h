#ifndef CC_IO_REMOTE_FILE_H_
#define CC_IO_REMOTE_FILE_H_

#include <string>

#include "cc/io/file.h"

namespace ckpt {

// Opens a path on any file system that is registered with TensorFlow.
StatusOr<FilePtr> OpenRemoteFile(const std::string& path, bool verify);

// What to tell a user who reads scattered rows from `path`, or nothing.
std::string_view ScatteredReadAdvice(std::string_view path);

// Opening a checkpoint tries many paths, and takes a failed look for "not
// there". While this object lives, it keeps the faults that such looks meet on
// its thread, so that the opening can fail with their own code.
class FaultWatch {
 public:
  FaultWatch();
  FaultWatch(const FaultWatch&) = delete;
  ~FaultWatch();

  // Returns `status`, with the path in its message.
  static Status Note(const Status& status, std::string_view path);

  // The first fault. A store may deny a look at what does not exist, so a
  // denial counts only where the opening has `failed`.
  Status Fault(bool failed) const {
    return fault_.ok() && failed ? denial_ : fault_;
  }

 private:
  FaultWatch* const outer_;
  Status fault_;
  Status denial_;
};

}  // namespace ckpt

#endif  // CC_IO_REMOTE_FILE_H_
