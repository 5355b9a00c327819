#ifndef CC_IO_BYTE_STREAM_H_
#define CC_IO_BYTE_STREAM_H_

#include <memory>
#include <optional>
#include <string>

#include "cc/io/file.h"
#include "cc/io/ranges.h"

namespace ckpt {

// A range of a file from start to end, inflated if it is compressed. Not
// thread-safe.
class ByteStream {
 public:
  enum class Coding { kPlain, kGzip, kDeflate };

  // What an archive says of a member. Anything else is DataLoss at the end.
  struct Expected {
    std::string name;
    uint64_t size;
    uint32_t crc;
  };

  ByteStream(FilePtr file, ByteRange range, Coding coding,
             std::optional<Expected> expected = std::nullopt);
  ~ByteStream();

  const File& file() const { return *file_; }
  // The most bytes that it can give in all.
  uint64_t max_bytes() const;

  // Fills `out` unless the stream ends first, and returns how much it wrote.
  StatusOr<size_t> Read(char* out, size_t size);
  StatusOr<std::string> ReadString(size_t size);
  // The next bytes, which the next Read gives again.
  StatusOr<std::string_view> Peek(size_t size);

 private:
  struct Inflater;

  StatusOr<size_t> ReadStored(char* out, size_t size);
  StatusOr<size_t> Inflate(char* out, size_t size);
  Status Damaged() const;

  const FilePtr file_;
  const ByteRange range_;
  const Coding coding_;
  const std::optional<Expected> expected_;
  std::unique_ptr<Inflater> inflater_;
  std::string peeked_;
  uint64_t stored_read_ = 0;
  uint64_t given_ = 0;
  uint32_t crc_ = 0;
};

}  // namespace ckpt

#endif  // CC_IO_BYTE_STREAM_H_
