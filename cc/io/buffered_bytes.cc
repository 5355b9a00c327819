#include "cc/io/buffered_bytes.h"

#include <algorithm>
#include <utility>

#include "cc/base/crc32c.h"

namespace ckpt {

Status BufferedBytes::Fill(size_t size) {
  while (buffer_.size() - taken_ < size) {
    TF_ASSIGN_OR_RETURN(const std::string more, stream_->ReadString(256 << 10));
    if (more.empty()) break;
    crc_ = ExtendCrc(crc_, more);
    buffer_.erase(0, std::exchange(taken_, 0)) += more;
  }
  return OkStatus();
}

StatusOr<std::string_view> BufferedBytes::Take(size_t size) {
  TF_RETURN_IF_ERROR(Fill(size));
  const std::string_view bytes = std::string_view(buffer_).substr(taken_, size);
  taken_ += bytes.size();
  return bytes;
}

StatusOr<std::string_view> BufferedBytes::TakeThrough(char mark, size_t limit) {
  TF_RETURN_IF_ERROR(Fill(limit));
  const std::string_view window =
      std::string_view(buffer_).substr(taken_, limit);
  const size_t size = std::min(window.find(mark), window.size() - 1) + 1;
  taken_ += size;
  return window.substr(0, size);
}

}  // namespace ckpt
