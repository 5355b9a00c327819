#include "cc/catalog/string_layout.h"

#include <algorithm>
#include <cstring>

#include "cc/base/crc32c.h"
#include "cc/base/fields.h"
#include "tensorflow/core/lib/core/coding.h"
#include "tensorflow/core/lib/hash/crc32c.h"

namespace ckpt {
namespace {

constexpr int64_t kMarkStride = 64;
constexpr uint64_t kMaxVarintBytes = 10;

// Null where the varint is cut short.
inline const char* TakeLength(const char* at, const char* end,
                              uint64_t& length) {
  if (at < end && static_cast<uint8_t>(*at) < 0x80) {
    length = static_cast<uint8_t>(*at);
    return at + 1;
  }
  return tensorflow::core::GetVarint64Ptr(at, end, &length);
}

// Whether kMarkStride varints of one byte each follow.
bool AreShort(const char* at, const char* end) {
  if (end - at < kMarkStride) return false;
  uint8_t bits = 0;
  for (int i = 0; i < kMarkStride; ++i) bits |= at[i];
  return bits < 0x80;
}

// Checksums lengths in the fixed width that the format prescribes.
class LengthsCrc {
 public:
  LengthsCrc(uint32_t crc, bool big_endian)
      : crc_(crc), big_endian_(big_endian) {}

  void Add(uint64_t length) {
    if (used_ + 8 > sizeof pending_) Finish();
    const size_t width = length > UINT32_MAX ? 8 : 4;
    if (big_endian_) length = __builtin_bswap64(length) >> (64 - 8 * width);
    std::memcpy(pending_ + used_, &length, 8);
    used_ += width;
  }

  // Adds kMarkStride lengths of one byte each, and returns their sum.
  uint32_t AddShort(const char* lengths) {
    uint32_t wide[kMarkStride], sum = 0;
    const int shift = big_endian_ ? 24 : 0;
    for (int i = 0; i < kMarkStride; ++i) {
      sum += static_cast<uint8_t>(lengths[i]);
      wide[i] = uint32_t{static_cast<uint8_t>(lengths[i])} << shift;
    }
    if (used_ + sizeof wide > sizeof pending_) Finish();
    std::memcpy(pending_ + used_, wide, sizeof wide);
    used_ += sizeof wide;
    return sum;
  }

  uint32_t Finish() {
    return crc_ = ExtendCrc(crc_, {pending_, std::exchange(used_, 0)});
  }

 private:
  uint32_t crc_;
  const bool big_endian_;
  size_t used_ = 0;
  char pending_[4096];
};

Status BadLengths(const Piece& piece) {
  return DataLoss("its string lengths do not fit its ", piece.size,
                  " bytes at offset ", piece.offset, " of ",
                  Quote(piece.file->path()));
}

}  // namespace

Status StringLayout::Prepare(const Piece& piece, bool for_checksums) {
  if (ends_ && !for_checksums) return OkStatus();
  return scanned_
      .Get([&]() -> StatusOr<Scanned> {
        if (piece.file->remote()) return Scan(piece);
        // Marks of a file that was being overwritten must not be kept.
        TF_ASSIGN_OR_RETURN(const Revision before,
                            piece.file->CurrentRevision());
        StatusOr<Scanned> scanned = Scan(piece);
        TF_ASSIGN_OR_RETURN(const Revision after,
                            piece.file->CurrentRevision());
        if (before.id != after.id) return piece.file->Changed();
        return scanned;
      })
      .status();
}

decltype(Region::lead) StringLayout::LeadOf(const Piece& piece) {
  // The file keeps the result, which so must not keep the file.
  const Piece bare{{},           piece.extent, nullptr,
                   piece.offset, piece.size,   piece.big_endian};
  return [bare](const File& file) -> StatusOr<Region::Lead> {
    Piece placed = bare;
    placed.file = file.shared_from_this();
    TF_ASSIGN_OR_RETURN(const Scanned scanned, Scan(placed));
    return Region::Lead{scanned.header_crc,
                        scanned.text_offset() - bare.offset};
  };
}

StatusOr<StringLayout::Scanned> StringLayout::Scan(const Piece& piece) {
  const int64_t count = NumElements(piece.extent);
  const uint64_t end = piece.offset + piece.size;
  uint64_t position = piece.offset, total = 0;
  LengthsCrc lengths_crc(0, piece.big_endian);
  std::vector<Mark> marks;
  for (int64_t element = 0; element < count;) {
    const uint64_t wanted = std::min<uint64_t>(
        ReadBytes(*piece.file), count - element + kMaxVarintBytes);
    TF_ASSIGN_OR_RETURN(
        const std::string window,
        piece.file->ReadString(position, std::min(wanted, end - position)));
    const char* at = window.data();
    const char* const window_end = at + window.size();
    while (element < count) {
      const bool marked = element % kMarkStride == 0,
                 all_short = marked && count - element >= kMarkStride &&
                             AreShort(at, window_end);
      uint64_t length = 0;
      const char* next =
          all_short ? at + kMarkStride : TakeLength(at, window_end, length);
      if (next == nullptr) break;
      if (all_short) {
        length = lengths_crc.AddShort(at);
      } else {
        lengths_crc.Add(length);
      }
      if (length > piece.size - total) return BadLengths(piece);
      if (marked) marks.push_back({position + (at - window.data()), total});
      element += all_short ? kMarkStride : 1;
      total += length;
      at = next;
    }
    if (at == window.data()) return BadLengths(piece);
    position += at - window.data();
  }
  if (position + 4 + total != end) return BadLengths(piece);
  marks.push_back({position, total});

  uint32_t stored;
  TF_RETURN_IF_ERROR(
      piece.file->Read(position, 4, reinterpret_cast<char*>(&stored)));
  const uint32_t found = lengths_crc.Finish();
  const uint32_t expected = tensorflow::crc32c::Unmask(
      piece.big_endian ? __builtin_bswap32(stored) : stored);
  if (found != expected) {
    return DataLoss("its string lengths in ", Quote(piece.file->path()),
                    " have checksum ", absl::Hex(found), ", expected ",
                    absl::Hex(expected));
  }
  return Scanned{std::move(marks),
                 ExtendCrc(found, {reinterpret_cast<const char*>(&stored), 4})};
}

StatusOr<std::vector<ByteRange>> StringLayout::Locate(
    const Piece& piece, absl::Span<const int64_t> elements) const {
  if (!scanned_.ready()) return LocateByEnds(piece, elements);
  const std::vector<Mark>& marks = scanned_->marks;
  // One block of lengths for each ascending stretch of elements under a mark.
  std::vector<ByteRange> blocks;
  std::vector<size_t> firsts;
  for (size_t i = 0; i < elements.size(); ++i) {
    const int64_t mark = elements[i] / kMarkStride;
    if (i > 0 && elements[i] >= elements[i - 1] &&
        mark == elements[i - 1] / kMarkStride)
      continue;
    blocks.push_back(
        {marks[mark].length_offset,
         marks[mark + 1].length_offset - marks[mark].length_offset});
    firsts.push_back(i);
  }
  firsts.push_back(elements.size());

  const uint64_t bytes_offset = scanned_->text_offset();
  std::vector<ByteRange> ranges(elements.size());
  TF_RETURN_IF_ERROR(
      VisitRanges(*piece.file, blocks, [&](size_t block, const char* at) {
        const char* end = at + blocks[block].size;
        const int64_t mark = elements[firsts[block]] / kMarkStride;
        uint64_t before = marks[mark].bytes_before, length = 0;
        int64_t decoded = mark * kMarkStride - 1;
        for (size_t i = firsts[block]; i < firsts[block + 1]; ++i) {
          for (; decoded < elements[i]; ++decoded) {
            before += length;
            at = TakeLength(at, end, length);
            // The file may have been overwritten since the scan.
            if (at == nullptr || length > marks[mark + 1].bytes_before - before)
              return BadLengths(piece);
          }
          ranges[i] = {bytes_offset + before, length};
        }
        return OkStatus();
      }));
  return ranges;
}

StatusOr<std::vector<ByteRange>> StringLayout::LocateByEnds(
    const Piece& piece, absl::Span<const int64_t> elements) const {
  const uint64_t count = NumElements(piece.extent), width = ends_->size / count;
  // Each string's end, and that of the one before. The last gives the text's
  // size.
  std::vector<ByteRange> wanted;
  for (const int64_t element : elements)
    wanted.push_back({ends_->offset + (element - (element > 0)) * width,
                      (1 + (element > 0)) * width});
  wanted.push_back({ends_->offset + ends_->size - width, width});
  std::vector<ByteRange> ranges(wanted.size());
  TF_RETURN_IF_ERROR(
      VisitRanges(*ends_->file, wanted, [&](size_t i, const char* bytes) {
        Fields fields({bytes, wanted[i].size});
        ranges[i].offset = wanted[i].size > width ? fields.Number(width) : 0;
        ranges[i].size = fields.Number(width) - ranges[i].offset;
        return OkStatus();
      }));
  const uint64_t total = ranges.back().size;
  ranges.pop_back();
  for (ByteRange& range : ranges) {
    if (total > piece.size || range.offset > total ||
        range.size > total - range.offset)
      return BadLengths(piece);
    range.offset += piece.offset + piece.size - total;
  }
  return ranges;
}

void AppendLengths(absl::Span<const tstring> strings, std::string& out,
                   uint32_t& crc) {
  LengthsCrc lengths_crc(crc, /*big_endian=*/false);
  for (const tstring& text : strings) {
    if (text.size() < 0x80) {
      out.push_back(text.size());
    } else {
      tensorflow::core::PutVarint64(&out, text.size());
    }
    lengths_crc.Add(text.size());
  }
  crc = lengths_crc.Finish();
}

void StringsEncoder::Add(std::string_view text) {
  tstring view;
  view.assign_as_view(text);
  AppendLengths({&view, 1}, lengths_, crc_);
  text_ += text;
}

std::string StringsEncoder::Finish() && {
  AppendChecksum(lengths_, crc_);
  return std::move(lengths_ += text_);
}

void AppendChecksum(std::string& out, uint32_t& crc) {
  tensorflow::core::PutFixed32(&out, tensorflow::crc32c::Mask(crc));
  crc = ExtendCrc(crc, std::string_view(out).substr(out.size() - 4));
}

}  // namespace ckpt
