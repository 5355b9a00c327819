#include "cc/catalog/variant_layout.h"

#include "cc/base/crc32c.h"
#include "cc/catalog/string_layout.h"
#include "tensorflow/core/lib/core/coding.h"

namespace ckpt {
namespace {

void ExtendOverElement(std::string_view serialized, uint32_t& crc) {
  const uint64_t length = serialized.size();
  crc = ExtendCrc(
      ExtendCrc(crc, {reinterpret_cast<const char*>(&length), sizeof length}),
      serialized);
}

}  // namespace

StatusOr<std::vector<tstring>> ReadVariants(const Piece& piece) {
  const auto damaged = [&](const char* how) {
    return DataLoss("its variants at offset ", piece.offset, " of ",
                    Quote(piece.file->path()), how);
  };
  TF_ASSIGN_OR_RETURN(const std::string bytes,
                      piece.file->ReadString(piece.offset, piece.size));
  std::string_view rest = bytes;
  std::vector<tstring> elements(NumElements(piece.extent));
  uint32_t crc = 0;
  for (tstring& element : elements) {
    uint64_t length;
    if (!tensorflow::core::GetVarint64(&rest, &length) || length > rest.size())
      return damaged(" pass the end of their range");
    AssignText(element, rest.substr(0, length));
    ExtendOverElement(element, crc);
    std::string checksum;
    AppendChecksum(checksum, crc);
    if (rest.substr(length, 4) != checksum)
      return damaged(" fail their checksum");
    rest.remove_prefix(length + 4);
  }
  if (!rest.empty() || crc != piece.crc) return damaged(" fail their checksum");
  return elements;
}

void AppendVariant(std::string_view serialized, std::string& out,
                   uint32_t& crc) {
  tensorflow::core::PutVarint64(&out, serialized.size());
  out += serialized;
  ExtendOverElement(serialized, crc);
  AppendChecksum(out, crc);
}

}  // namespace ckpt
