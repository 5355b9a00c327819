#include "cc/base/status.h"

#include "absl/strings/escaping.h"
#include "utf8_validity.h"

namespace ckpt {

Status WithContext(const Status& status, std::string_view context) {
  if (status.ok()) return status;
  // File systems put raw paths in their messages, which Python must decode.
  const std::string_view message = status.message();
  return Status(status.code(),
                absl::StrCat(context, ": ",
                             IsUtf8(message) ? std::string(message)
                                             : absl::CHexEscape(message)));
}

bool IsUtf8(std::string_view text) {
  return utf8_range::IsStructurallyValid(text);
}

std::string Quote(std::string_view text) {
  constexpr size_t kMaxBytes = 1024;
  const bool utf8 = IsUtf8(text);
  std::string_view shown = text.substr(0, kMaxBytes);
  if (utf8) shown = shown.substr(0, utf8_range::SpanStructurallyValid(shown));
  return absl::StrCat(
      "\"", utf8 ? absl::Utf8SafeCEscape(shown) : absl::CHexEscape(shown),
      shown.size() < text.size() ? "\"..." : "\"");
}

}  // namespace ckpt
