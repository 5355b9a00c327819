#ifndef CC_IO_ATOMIC_FILE_H_
#define CC_IO_ATOMIC_FILE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "cc/base/status.h"

namespace tsl {
class WritableFile;
}

namespace ckpt {

// An output file that appears whole or not at all. Bytes go to a temporary file
// beside the destination, which is removed unless Commit succeeds.
class AtomicFile {
 public:
  static StatusOr<std::unique_ptr<AtomicFile>> Create(std::string_view path);
  ~AtomicFile();

  const std::string& path() const { return path_; }
  uint64_t size() const { return size_; }

  Status Append(std::string_view bytes);

  // Ends the writing. A full disk may show only here.
  Status Close();

  // Closes if need be, and moves the file into place.
  Status Commit();

 private:
  AtomicFile();
  Status Describe(const Status& status) const;

  std::string path_;
  std::string temporary_;
  std::unique_ptr<tsl::WritableFile> file_;
  uint64_t size_ = 0;
};

}  // namespace ckpt

#endif  // CC_IO_ATOMIC_FILE_H_
