#ifndef CC_IO_LINE_BLOCKS_H_
#define CC_IO_LINE_BLOCKS_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cc/io/byte_stream.h"

namespace ckpt {

// Reads text as blocks of whole lines. A UTF-8 BOM at
// its start is dropped. Not thread-safe.
class LineBlocks {
 public:
  // Takes any file that OpenUnpacked does.
  static StatusOr<std::unique_ptr<LineBlocks>> Open(std::string_view path,
                                                    size_t block_bytes);
  LineBlocks(std::unique_ptr<ByteStream> text, size_t block_bytes);

  const std::string& path() const { return text_->file().path(); }

  // The most text that the file can hold.
  uint64_t max_bytes() const { return text_->max_bytes(); }

  // Valid until the call after the next, and empty at the end. Only the last
  // line of the file may lack its line feed.
  StatusOr<std::string_view> Next();

 private:
  const std::unique_ptr<ByteStream> text_;
  const size_t block_bytes_;
  bool started_ = false;
  std::vector<char> buffer_;
  std::vector<char> previous_buffer_;
  size_t filled_ = 0;
  size_t returned_ = 0;
};

// Takes the first line off `text`, and returns it without its LF or CRLF.
inline std::string_view TakeLine(std::string_view& text) {
  const size_t end = text.find('\n');
  std::string_view line = text.substr(0, end);
  text.remove_prefix(end == text.npos ? text.size() : end + 1);
  if (!line.empty() && line.back() == '\r') line.remove_suffix(1);
  return line;
}

}  // namespace ckpt

#endif  // CC_IO_LINE_BLOCKS_H_
