#include "cc/io/line_blocks.h"

#include <algorithm>

#include "absl/strings/strip.h"
#include "cc/io/file_head.h"
#include "zlib.h"

namespace ckpt {

LineBlocks::LineBlocks(FilePtr file, size_t block_bytes)
    : file_(std::move(file)), block_bytes_(block_bytes) {}

LineBlocks::~LineBlocks() {
  if (inflater_) inflateEnd(inflater_.get());
}

StatusOr<std::unique_ptr<LineBlocks>> LineBlocks::Open(std::string_view path,
                                                       size_t block_bytes) {
  TF_ASSIGN_OR_RETURN(const FilePtr file, OpenFile(path));
  TF_RETURN_IF_ERROR(RefuseLfsPointer(*file));
  TF_ASSIGN_OR_RETURN(const std::string magic,
                      file->ReadString(0, std::min<uint64_t>(file->size(), 2)));
  const bool gzipped = magic == "\x1f\x8b";
  std::unique_ptr<LineBlocks> blocks(new LineBlocks(
      file, gzipped ? block_bytes
                    : std::min<uint64_t>(block_bytes, file->size() + 1)));
  if (gzipped) {
    // TensorFlow's ZlibInputStream would take a truncated file for a whole one.
    blocks->inflater_ = std::make_unique<z_stream>();
    blocks->compressed_.resize(256 << 10);
    if (inflateInit2(blocks->inflater_.get(), MAX_WBITS + 16) != Z_OK)
      return PastLimit("out of memory");
  }
  return blocks;
}

uint64_t LineBlocks::max_bytes() const {
  constexpr uint64_t kMaxDeflateRatio = 1032;
  return file_->size() * (inflater_ ? kMaxDeflateRatio : 1);
}

StatusOr<size_t> LineBlocks::ReadStored(char* out, size_t size) {
  size = std::min<uint64_t>(size, file_->size() - offset_);
  TF_RETURN_IF_ERROR(size > 0 ? file_->Read(offset_, size, out)
                              : file_->CheckIntact());
  offset_ += size;
  return size;
}

StatusOr<size_t> LineBlocks::ReadText(char* out, size_t size) {
  if (!inflater_) return ReadStored(out, size);
  z_stream& stream = *inflater_;
  stream.next_out = reinterpret_cast<Bytef*>(out);
  stream.avail_out = size;
  while (stream.avail_out > 0) {
    if (stream.avail_in == 0) {
      TF_ASSIGN_OR_RETURN(stream.avail_in,
                          ReadStored(compressed_.data(), compressed_.size()));
      stream.next_in = reinterpret_cast<Bytef*>(compressed_.data());
      if (stream.avail_in == 0 && !inside_gzip_member_) break;
    }
    const int result = inflate(&stream, Z_NO_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END)
      return DataLoss(Quote(path()), " is a truncated or damaged gzip file");
    inside_gzip_member_ = result == Z_OK;
    if (result == Z_STREAM_END) inflateReset(&stream);
  }
  return size - stream.avail_out;
}

StatusOr<std::string_view> LineBlocks::Next() {
  constexpr size_t kMaxLineBytes = size_t{1} << 30;
  const bool first = offset_ == 0;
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
    TF_ASSIGN_OR_RETURN(const size_t got,
                        ReadText(&buffer_[filled_], buffer_.size() - filled_));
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
