#ifndef CC_IO_LINE_BLOCKS_H_
#define CC_IO_LINE_BLOCKS_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cc/io/file.h"

struct z_stream_s;

namespace ckpt {

// Reads a text file, plain or gzipped, as blocks of whole lines. A UTF-8 BOM at
// its start is dropped. Not thread-safe.
class LineBlocks {
 public:
  static StatusOr<std::unique_ptr<LineBlocks>> Open(std::string_view path,
                                                    size_t block_bytes);
  ~LineBlocks();

  const std::string& path() const { return file_->path(); }

  // The most text that the file can hold.
  uint64_t max_bytes() const;

  // Valid until the call after the next, and empty at the end. Only the last
  // line of the file may lack its line feed.
  StatusOr<std::string_view> Next();

 private:
  LineBlocks(FilePtr file, size_t block_bytes);

  // Fills `out` unless the text ends first, and returns how much it wrote.
  StatusOr<size_t> ReadText(char* out, size_t size);
  StatusOr<size_t> ReadStored(char* out, size_t size);

  const FilePtr file_;
  const size_t block_bytes_;
  uint64_t offset_ = 0;
  std::unique_ptr<z_stream_s> inflater_;
  std::string compressed_;
  bool inside_gzip_member_ = false;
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
