#include "cc/io/line_blocks.h"

#include <algorithm>
#include <utility>

#include "absl/strings/strip.h"
#include "cc/io/unpacked.h"

namespace ckpt {

LineBlocks::LineBlocks(std::unique_ptr<ByteStream> text, size_t block_bytes)
    : text_(std::move(text)),
      block_bytes_(std::min<uint64_t>(block_bytes, text_->max_bytes() + 1)) {}

StatusOr<std::unique_ptr<LineBlocks>> LineBlocks::Open(std::string_view path,
                                                       size_t block_bytes) {
  TF_ASSIGN_OR_RETURN(auto text, OpenUnpacked(path));
  return std::make_unique<LineBlocks>(std::move(text), block_bytes);
}

StatusOr<std::string_view> LineBlocks::Next() {
  constexpr size_t kMaxLineBytes = size_t{1} << 30;
  const bool first = !std::exchange(started_, true);
  filled_ -= returned_;
  buffer_.swap(previous_buffer_);
  buffer_.resize(previous_buffer_.size());
  std::copy_n(previous_buffer_.begin() + returned_, filled_, buffer_.begin());
  for (returned_ = 0; returned_ == 0;) {
    if (filled_ > kMaxLineBytes)
      return PastLimit(Quote(path()), " has a line past the limit of ",
                       kMaxLineBytes, " bytes");
    if (buffer_.size() < filled_ + block_bytes_ / 2 + 1)
      buffer_.resize(filled_ + block_bytes_);
    TF_ASSIGN_OR_RETURN(
        const size_t got,
        text_->Read(&buffer_[filled_], buffer_.size() - filled_));
    const size_t last_feed =
        std::string_view(&buffer_[filled_], got).rfind('\n');
    if (last_feed != std::string_view::npos)
      returned_ = filled_ + last_feed + 1;
    filled_ += got;
    if (got == 0) {
      returned_ = filled_;
      break;
    }
  }
  const std::string_view block(buffer_.data(), returned_);
  return first ? absl::StripPrefix(block, "\xEF\xBB\xBF") : block;
}

}  // namespace ckpt
