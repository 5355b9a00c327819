#ifndef CC_IO_SCRATCH_FILE_H_
#define CC_IO_SCRATCH_FILE_H_

#include <string>

#include "cc/io/file.h"

namespace ckpt {

// Bytes that may be too many for memory: written once, and then read. Past a
// few kilobytes they go to a file without a name under TMPDIR. Not thread-safe.
class ScratchFile {
 public:
  // `path` is what messages call it.
  explicit ScratchFile(std::string path) : path_(std::move(path)) {}
  ScratchFile(const ScratchFile&) = delete;
  ~ScratchFile();

  Status Append(std::string_view bytes);
  StatusOr<FilePtr> Finish();

 private:
  Status Write(std::string_view bytes);

  const std::string path_;
  std::string pending_;
  int descriptor_ = -1;
};

}  // namespace ckpt

#endif  // CC_IO_SCRATCH_FILE_H_
