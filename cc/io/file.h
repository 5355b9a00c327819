#ifndef CC_IO_FILE_H_
#define CC_IO_FILE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/types/span.h"
#include "cc/base/status.h"
#include "cc/io/digest.h"

namespace ckpt {

// From this size pread beats a mapping: no page faults, and read-ahead.
inline constexpr int64_t kSmallReadBytes = 32 << 10;

struct ReadRequest {
  uint64_t offset;
  size_t size;
  char* out;
};

// A read-only snapshot of a file: the one seam for all input. Thread-safe, and
// reads take no lock. Error messages name the file.
class File : public std::enable_shared_from_this<File> {
 public:
  virtual ~File() = default;

  const std::string& path() const { return path_; }
  uint64_t size() const { return size_; }
  int64_t modified_nanos() const { return modified_nanos_; }
  // As Revision::stamp, when it was opened. It differs between two files that
  // were at one path in turn.
  uint64_t stamp() const { return stamp_; }
  // Whether the first use of a region checks it.
  bool verifies() const { return verifies_; }
  Digests& digests() const { return digests_; }

  // Copies bytes that lie within size().
  virtual Status Read(uint64_t offset, size_t length, char* out) const = 0;

  // The same for bytes that are far away, with many requests in flight.
  virtual Status ReadMany(absl::Span<const ReadRequest> requests) const;

  // The same without leaving the bytes in the page cache, where that can be
  // done.
  virtual Status ReadDirect(uint64_t offset, size_t length, char* out) const {
    return Read(offset, length, out);
  }

  // The whole file in memory, or null. Valid for the life of this object.
  virtual const char* mapped() const { return nullptr; }

  // Whether mapped() is by now the cheaper way to make a small read. Ask after
  // CurrentRevision, since a fault ends it.
  virtual bool MappingPays() const { return mapped() != nullptr; }

  // Says that so many rows are about to be read, which counts towards that.
  virtual void ExpectRows(uint64_t /*count*/) const {}

  // DataLoss where the snapshot is past saving, as after a truncation.
  virtual StatusOr<Revision> CurrentRevision() const { return Revision(); }
  // DataLoss unless the file is unmodified. Call it after reads that no
  // checksum covers.
  Status CheckIntact() const;
  // That error.
  Status Changed() const;
  // Does what it can to make every later write move the revision. True if the
  // revision's stamp can then stand for the bytes in other processes too.
  virtual bool Settle() const { return false; }

  // Gives this very file another name. False where that cannot be done.
  virtual bool LinkTo(const std::string& /*path*/) const { return false; }

  // True where each read is a round trip, so that large reads pay.
  virtual bool remote() const { return false; }

  // True where each read waits for the disk.
  virtual bool uncached() const { return false; }

  // Starts loading a range into the page cache, without waiting.
  virtual void WillNeed(uint64_t /*offset*/, uint64_t /*length*/) const {}

  // Loads a large range and waits for it, in huge pages where the kernel can.
  // Scattered reads of a mapping then miss the TLB far less.
  virtual void Load(uint64_t offset, uint64_t length) const {
    WillNeed(offset, length);
  }

  StatusOr<std::string> ReadString(uint64_t offset, size_t length) const;

 protected:
  File(std::string path, uint64_t size, int64_t modified_nanos,
       uint64_t stamp = 0, bool verifies = false)
      : path_(std::move(path)),
        size_(size),
        modified_nanos_(modified_nanos),
        stamp_(stamp),
        verifies_(verifies) {}

 private:
  const std::string path_;
  const uint64_t size_;
  const int64_t modified_nanos_;
  const uint64_t stamp_;
  const bool verifies_;
  mutable Digests digests_{*this};
};

using FilePtr = std::shared_ptr<const File>;

// Opens a local path, or one on any file system registered with TensorFlow.
StatusOr<FilePtr> OpenFile(std::string_view path, bool mmap = false,
                           bool verify = false);

// A file over `contents`. `path` is only for messages.
FilePtr MemoryFile(std::string path, std::string contents);

// Makes a local path absolute, so that it keeps its meaning after chdir.
StatusOr<std::string> AbsolutePath(std::string_view path);

// For a result of AbsolutePath.
inline bool IsLocal(std::string_view path) { return path.front() == '/'; }

}  // namespace ckpt

#endif  // CC_IO_FILE_H_
