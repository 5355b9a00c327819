#include "cc/text/text_kind.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "cc/base/crc32c.h"
#include "cc/base/fields.h"
#include "cc/text/parsed_lines.h"
#include "tensorflow/core/lib/hash/crc32c.h"

namespace ckpt {

bool StartsAsTfRecord(std::string_view start) {
  return start.size() >= 12 &&
         Fields(start).Skip(8).Number(4) ==
             tensorflow::crc32c::Mask(ExtendCrc(0, start.substr(0, 8)));
}

bool IsNamedLike(std::string_view path, std::string_view ending) {
  for (const char* packed : {"", ".gz", ".zip"}) {
    if (absl::EndsWithIgnoreCase(path, absl::StrCat(ending, packed)))
      return true;
  }
  return false;
}

std::string LineOf(const std::string& path, int64_t line) {
  return absl::StrCat(Quote(path), ", line ", line);
}

Status BlankLineError(const std::string& path, int64_t line) {
  return InvalidArgument(LineOf(path, line),
                         " is blank, which leaves the later line numbers "
                         "ambiguous; on_blank=\"skip\" gives it no number, and "
                         "on_blank=\"keep\" gives it one");
}

Status CheckTextStart(std::string_view block, const std::string& path,
                      bool validate_utf8) {
  if (StartsAsTfRecord(block))
    return InvalidArgument(
        Quote(path),
        " is a TFRecord file, not text; ckpt.Vocabulary reads its records");
  if (validate_utf8) {
    const bool utf16 =
        absl::StartsWith(block, "\xff\xfe") ||
        absl::StartsWith(block, "\xfe\xff") ||
        (block.size() >= 4 && ((block[0] == 0 && block[2] == 0) ||
                               (block[1] == 0 && block[3] == 0)));
    if (utf16) return WithContext(NotUtf8(), LineOf(path, 1));
    const std::string_view start = block.substr(0, 512);
    if (std::any_of(start.begin(), start.end(),
                    [](uint8_t byte) { return byte < '\t'; }) &&
        !IsUtf8(block))
      return InvalidArgument(
          Quote(path),
          " is a binary file, not text. For a checkpoint, name the tensor that "
          "holds the keys; for a SentencePiece model, pass its .vocab file");
  }
  if (block.find('\n') == block.npos &&
      std::count(block.begin(), block.end(), '\r') > 1)
    return InvalidArgument(
        Quote(path), " ends its lines with CR alone; save it with LF or CRLF");
  return OkStatus();
}

}  // namespace ckpt
