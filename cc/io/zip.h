// Zip archives, with Zip64.
#ifndef CC_IO_ZIP_H_
#define CC_IO_ZIP_H_

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "cc/base/workers.h"
#include "cc/io/byte_stream.h"

namespace ckpt {

// Some bytes of a file.
struct FileRange {
  FilePtr file;
  uint64_t offset;
  uint64_t size;
  // Set where the checksum of an archive's member covers them.
  const Digest* digest = nullptr;
};

// One file in a zip archive. Thread-safe.
struct ZipMember {
  // Its contents in order, checked against the checksum at their end.
  StatusOr<std::unique_ptr<ByteStream>> Stream() const;

  // Its contents in place. A deflated member is first inflated into a
  // temporary file without a name, which lasts as long as the result.
  StatusOr<FileRange> Contents(const Workers& workers) const;

  // Reads and checks it now, or unless this object already has.
  Status Verify(const Workers& workers) const;
  Status VerifyOnce(const Workers& workers) const {
    return verified ? OkStatus() : Verify(workers);
  }

  std::string name;
  FilePtr archive;
  ByteRange stored;
  uint64_t size;
  uint32_t crc;
  bool deflated;
  // Why it cannot be read.
  Status error;
  mutable std::atomic<bool> verified{false};
};

using ZipMembers = std::vector<std::shared_ptr<const ZipMember>>;

bool StartsAsZip(std::string_view head);

// Leaves out directories, and the companions that macOS adds.
StatusOr<ZipMembers> ListZip(const FilePtr& archive);

}  // namespace ckpt

#endif  // CC_IO_ZIP_H_
