#ifndef CC_IO_SCRATCH_FILE_H_
#define CC_IO_SCRATCH_FILE_H_

#include <string>

#include "cc/base/unnamed_file.h"
#include "cc/io/file.h"

namespace ckpt {

// Bytes that may be too many for memory: written once, and then read. Past a
// few kilobytes they go to a file without a name. Not thread-safe.
class ScratchFile {
 public:
  // `path` is what messages call it.
  explicit ScratchFile(std::string path,
                       std::string directory = TemporaryDirectory())
      : path_(std::move(path)), directory_(std::move(directory)) {}
  ScratchFile(const ScratchFile&) = delete;
  ~ScratchFile();

  Status Append(std::string_view bytes);
  StatusOr<FilePtr> Finish();

 private:
  Status Write(std::string_view bytes);

  const std::string path_;
  const std::string directory_;
  std::string pending_;
  int descriptor_ = -1;
};

// Where to keep data on its way to an absolute path: on the same disk, since
// TMPDIR is often small, or in memory.
std::string ScratchDirectoryFor(const std::string& destination);

}  // namespace ckpt

#endif  // CC_IO_SCRATCH_FILE_H_
