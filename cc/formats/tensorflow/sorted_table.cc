#include "cc/formats/tensorflow/sorted_table.h"

#include "cc/base/crc32c.h"
#include "cc/catalog/limits.h"
#include "tensorflow/core/lib/core/coding.h"
#include "tensorflow/core/lib/hash/crc32c.h"
#include "tensorflow/core/platform/raw_coding.h"
#include "tensorflow/core/platform/snappy.h"

namespace ckpt {
namespace {

using tensorflow::core::DecodeFixed32;
using tensorflow::core::GetVarint32;
using tensorflow::core::GetVarint64;

constexpr uint64_t kMagic = 0xdb4775248b80fb57;
constexpr uint64_t kFooterBytes = 48;
constexpr uint64_t kTrailerBytes = 5;
// A V1 block holds a proto of up to 2 GiB, and the small ones before it.
constexpr uint64_t kMaxBlockBytes = uint64_t{3} << 30;

StatusOr<ByteRange> TakeHandle(std::string_view& bytes, const File& file) {
  ByteRange range{};
  if (!GetVarint64(&bytes, &range.offset) || !GetVarint64(&bytes, &range.size))
    return DataLoss("a block's position is unreadable");
  const uint64_t end = file.size() - kFooterBytes;
  if (range.offset > end || range.size > end - range.offset ||
      end - range.offset - range.size < kTrailerBytes) {
    return DataLoss("a block of ", range.size, " bytes at offset ",
                    range.offset, " passes the end of its ", file.size(),
                    " bytes");
  }
  return range;
}

StatusOr<std::string> ReadBlock(const File& file, ByteRange block) {
  if (block.size > kMaxBlockBytes)
    return PastLimit("a block has ", block.size, " bytes, and the limit is ",
                     kMaxBlockBytes);
  TF_ASSIGN_OR_RETURN(
      std::string bytes,
      file.ReadString(block.offset, block.size + kTrailerBytes));
  const uint32_t stored =
      tensorflow::crc32c::Unmask(DecodeFixed32(&bytes[block.size + 1]));
  const uint32_t found = ExtendCrc(0, {bytes.data(), block.size + 1});
  if (stored != found) {
    return DataLoss("the block at offset ", block.offset, " has checksum ",
                    absl::Hex(found), ", expected ", absl::Hex(stored));
  }
  const char compression = bytes[block.size];
  bytes.resize(block.size);
  if (compression == 0) return bytes;
  size_t length = 0;
  if (compression == 1 &&
      tsl::port::Snappy_GetUncompressedLength(bytes.data(), bytes.size(),
                                              &length) &&
      length <= bytes.size() * kMaxExpansion) {
    std::string expanded(length, '\0');
    if (tsl::port::Snappy_Uncompress(bytes.data(), bytes.size(),
                                     expanded.data()))
      return expanded;
  }
  return DataLoss("the block at offset ", block.offset,
                  " cannot be decompressed");
}

}  // namespace

bool HasTableMagic(const File& file) {
  char magic[8];
  return file.size() >= kFooterBytes &&
         file.Read(file.size() - 8, 8, magic).ok() &&
         tensorflow::core::DecodeFixed64(magic) == kMagic;
}

StatusOr<std::vector<TableBlock>> ListBlocks(const File& file) {
  if (!HasTableMagic(file))
    return DataLoss(
        "its ", file.size(),
        " bytes do not end as a checkpoint's do; it may be truncated");
  TF_ASSIGN_OR_RETURN(
      const std::string footer,
      file.ReadString(file.size() - kFooterBytes, kFooterBytes));
  std::string_view handles = footer;
  TF_RETURN_IF_ERROR(TakeHandle(handles, file).status());
  TF_ASSIGN_OR_RETURN(const ByteRange index, TakeHandle(handles, file));

  std::vector<TableBlock> blocks;
  uint64_t end = 0;
  TF_RETURN_IF_ERROR(VisitBlock(
      file, index, [&](std::string_view key, std::string_view value) -> Status {
        TF_ASSIGN_OR_RETURN(const ByteRange range, TakeHandle(value, file));
        if (range.offset < end ||
            (!blocks.empty() && key <= blocks.back().last_key))
          return DataLoss("its blocks are out of order");
        end = range.offset + range.size + kTrailerBytes;
        blocks.push_back({std::string(key), range});
        return OkStatus();
      }));
  return blocks;
}

Status VisitBlock(
    const File& file, ByteRange block,
    absl::FunctionRef<Status(std::string_view, std::string_view)> visit) {
  const auto malformed = [&] {
    return DataLoss("the block at offset ", block.offset, " is malformed");
  };
  TF_ASSIGN_OR_RETURN(const std::string bytes, ReadBlock(file, block));
  if (bytes.size() < 4) return malformed();
  const uint64_t restart_bytes =
      4 * (uint64_t{1} + DecodeFixed32(&bytes[bytes.size() - 4]));
  if (restart_bytes > bytes.size()) return malformed();

  std::string_view rest(bytes.data(), bytes.size() - restart_bytes);
  std::string key;
  uint64_t key_bytes = 0;
  while (!rest.empty()) {
    uint32_t shared, suffix, value;
    if (!GetVarint32(&rest, &shared) || !GetVarint32(&rest, &suffix) ||
        !GetVarint32(&rest, &value) || shared > key.size() ||
        uint64_t{suffix} + value > rest.size()) {
      return malformed();
    }
    key.resize(shared);
    key.append(rest.data(), suffix);
    if ((key_bytes += key.size()) > kMaxCatalogBytes)
      return PastLimit("its names pass the limit of ", kMaxCatalogBytes,
                       " bytes");
    TF_RETURN_IF_ERROR(visit(key, rest.substr(suffix, value)));
    rest.remove_prefix(uint64_t{suffix} + value);
  }
  return OkStatus();
}

}  // namespace ckpt
