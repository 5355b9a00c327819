#ifndef CC_IO_ATOMIC_FILE_H_
#define CC_IO_ATOMIC_FILE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cc/io/digest.h"

namespace ckpt {

// An output file that appears whole or not at all. Unless Commit succeeds,
// nothing of it stays. Errors name the file. Not thread-safe.
class AtomicFile {
 public:
  static StatusOr<std::unique_ptr<AtomicFile>> Create(std::string_view path);
  virtual ~AtomicFile() = default;

  const std::string& path() const { return path_; }
  uint64_t size() const { return size_; }

  Status Append(std::string_view bytes);
  // Ends the writing, and makes the bytes durable. A full disk may show only
  // here.
  Status Close();
  // Closes if need be, and gives the bytes a second name, which must be unused.
  Status CopyTo(const std::string& path);
  // Closes if need be, and moves the file into place, durably.
  Status Commit();

  // Says that the bytes from `offset` on have this checksum.
  void Note(uint64_t offset, uint32_t crc, Region::Kind kind = Region::kCrc32c);
  // Spares readers the first check of what was noted. Call it after Commit, and
  // after any other name of the file has gone.
  void Vouch();

 protected:
  explicit AtomicFile(std::string path) : path_(std::move(path)) {}

 private:
  virtual Status Open() = 0;
  virtual Status Write(std::string_view bytes) = 0;
  virtual Status Flush() = 0;
  virtual Status Duplicate(const std::string& path) = 0;
  virtual Status MoveIntoPlace() = 0;
  // As Revision::stamp, if that can stand for the bytes that were written.
  virtual uint64_t LastingStamp() const { return 0; }

  Status Describe(const Status& status) const;

  const std::string path_;
  uint64_t size_ = 0;
  bool closed_ = false;
  std::vector<Region> noted_;
};

}  // namespace ckpt

#endif  // CC_IO_ATOMIC_FILE_H_
