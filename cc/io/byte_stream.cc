#include "cc/io/byte_stream.h"

#include <algorithm>

#include "cc/base/zip_crc.h"
#include "zlib.h"

namespace ckpt {

// TensorFlow's ZlibInputStream would take a truncated file for a whole one.
struct ByteStream::Inflater : z_stream {
  Inflater() : z_stream() {}
  ~Inflater() { inflateEnd(this); }

  std::string input;
  // Whether the stream may end here.
  bool complete = false;
};

ByteStream::ByteStream(FilePtr file, ByteRange range, Coding coding,
                       std::optional<Expected> expected)
    : file_(std::move(file)),
      range_(range),
      coding_(coding),
      expected_(std::move(expected)) {}

ByteStream::~ByteStream() = default;

uint64_t ByteStream::max_bytes() const {
  constexpr uint64_t kMaxDeflateRatio = 1032;
  return range_.size * (coding_ == Coding::kPlain ? 1 : kMaxDeflateRatio);
}

Status ByteStream::Damaged() const {
  if (!expected_)
    return DataLoss(Quote(file_->path()),
                    " is a truncated or damaged gzip file");
  return DataLoss("the member ", Quote(expected_->name), " of ",
                  Quote(file_->path()),
                  " is damaged: it lacks its size or its checksum");
}

StatusOr<size_t> ByteStream::ReadStored(char* out, size_t size) {
  size = std::min<uint64_t>(size, range_.size - stored_read_);
  if (size > 0)
    TF_RETURN_IF_ERROR(file_->Read(range_.offset + stored_read_, size, out));
  // A member's checksum shows any change.
  if ((stored_read_ += size) == range_.size && !expected_)
    TF_RETURN_IF_ERROR(file_->CheckIntact());
  return size;
}

StatusOr<size_t> ByteStream::Inflate(char* out, size_t size) {
  if (!inflater_) {
    inflater_ = std::make_unique<Inflater>();
    if (inflateInit2(inflater_.get(),
                     coding_ == Coding::kGzip ? MAX_WBITS + 16 : -MAX_WBITS) !=
        Z_OK)
      return PastLimit("out of memory");
  }
  Inflater& stream = *inflater_;
  stream.next_out = reinterpret_cast<Bytef*>(out);
  stream.avail_out = size;
  while (stream.avail_out > 0) {
    if (stream.avail_in == 0) {
      // A reader of a header needs little.
      stream.input.resize(std::clamp<size_t>(size, 4 << 10, 256 << 10));
      TF_ASSIGN_OR_RETURN(stream.avail_in,
                          ReadStored(stream.input.data(), stream.input.size()));
      stream.next_in = reinterpret_cast<Bytef*>(stream.input.data());
      if (stream.avail_in == 0 && stream.complete) break;
    }
    const int result = inflate(&stream, Z_NO_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END) return Damaged();
    // A gzip file may be several, joined.
    if ((stream.complete = result == Z_STREAM_END)) inflateReset(&stream);
  }
  return size - stream.avail_out;
}

StatusOr<size_t> ByteStream::Read(char* out, size_t size) {
  size_t done = peeked_.copy(out, size);
  peeked_.erase(0, done);
  while (done < size) {
    const size_t wanted = std::min<size_t>(size - done, 1 << 30);
    TF_ASSIGN_OR_RETURN(const size_t got, coding_ == Coding::kPlain
                                              ? ReadStored(out + done, wanted)
                                              : Inflate(out + done, wanted));
    if (expected_) {
      crc_ = ExtendZipCrc(crc_, {out + done, got});
      given_ += got;
      const bool ended = got < wanted || given_ >= expected_->size;
      if (ended && (given_ != expected_->size || crc_ != expected_->crc))
        return Damaged();
    }
    done += got;
    if (got < wanted) break;
  }
  return done;
}

StatusOr<std::string> ByteStream::ReadString(size_t size) {
  std::string bytes(size, '\0');
  TF_ASSIGN_OR_RETURN(const size_t got, Read(bytes.data(), size));
  bytes.resize(got);
  return bytes;
}

StatusOr<std::string_view> ByteStream::Peek(size_t size) {
  TF_ASSIGN_OR_RETURN(std::string bytes, ReadString(size));
  const size_t got = bytes.size();
  peeked_.insert(0, bytes);
  return std::string_view(peeked_).substr(0, got);
}

}  // namespace ckpt
