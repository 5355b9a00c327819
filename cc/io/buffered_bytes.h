#ifndef CC_IO_BUFFERED_BYTES_H_
#define CC_IO_BUFFERED_BYTES_H_

#include <memory>
#include <string>

#include "cc/io/byte_stream.h"

namespace ckpt {

// Takes small records off a stream. Results are valid until the next call, and
// shorter than asked only at the stream's end. Not thread-safe.
class BufferedBytes {
 public:
  explicit BufferedBytes(std::unique_ptr<ByteStream> stream)
      : stream_(std::move(stream)) {}

  StatusOr<std::string_view> Take(size_t size);
  // Up to and with the next `mark`, but at most `limit` bytes.
  StatusOr<std::string_view> TakeThrough(char mark, size_t limit);

  // Of all that has been read from the stream.
  uint32_t crc() const { return crc_; }

 private:
  Status Fill(size_t size);

  const std::unique_ptr<ByteStream> stream_;
  std::string buffer_;
  size_t taken_ = 0;
  uint32_t crc_ = 0;
};

}  // namespace ckpt

#endif  // CC_IO_BUFFERED_BYTES_H_
