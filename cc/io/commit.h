#ifndef CC_IO_COMMIT_H_
#define CC_IO_COMMIT_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cc/io/draft.h"

namespace ckpt {

// Files that any code writes, and that then appear in a folder together or not
// at all. The folder's other files stay. AtomicFile does the same for one file
// that we write ourselves. Not thread-safe.
class Commit {
 public:
  static StatusOr<std::unique_ptr<Commit>> Start(std::string_view folder);

  // An empty folder to write the files in.
  std::string files() const;
  // A path for what is needed only meanwhile, on the same file system.
  std::string scratch() const;

  // `main_file` is the one without which a reader sees nothing. `obsolete` are
  // patterns, as for fnmatch, of earlier files that go at the same instant.
  Status Finish(const std::string& main_file,
                const std::vector<std::string>& obsolete = {});

 private:
  Commit(std::string folder, bool inside, std::unique_ptr<DraftFolder> draft)
      : folder_(std::move(folder)), inside_(inside), draft_(std::move(draft)) {}

  const std::string folder_;
  // Whether the draft lies in the folder, which may be a mount point. It lies
  // beside a new one, which a server may take for whole once it is there.
  const bool inside_;
  const std::unique_ptr<DraftFolder> draft_;
};

}  // namespace ckpt

#endif  // CC_IO_COMMIT_H_
