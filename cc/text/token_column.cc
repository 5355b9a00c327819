#include "cc/text/token_column.h"

#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace ckpt {

Status TokenColumn::TakeQuoted(std::string_view& rest, bool keep) {
  while (true) {
    const size_t quote = rest.find('"');
    if (quote == rest.npos)
      return absl::OutOfRangeError("a quote is never closed");
    const bool doubled = rest.substr(quote + 1, 1) == "\"";
    if (keep) token_ += rest.substr(0, quote + doubled);
    rest.remove_prefix(quote + 1 + doubled);
    if (doubled) continue;
    return rest.empty() || absl::StartsWith(rest, delimiter_)
               ? OkStatus()
               : InvalidArgument("a closing quote is followed by ",
                                 Quote(rest.substr(0, 20)),
                                 ", not by the delimiter ", Quote(delimiter_));
  }
}

StatusOr<std::string_view> TokenColumn::Take(std::string_view line) {
  token_.clear();
  std::string_view rest = line;
  int64_t fields = 0;
  do {
    const bool keep = fields >= first_ && (stop_ < 0 || fields < stop_);
    if (keep && fields > first_) token_ += delimiter_;
    if (quoted_ && absl::ConsumePrefix(&rest, "\"")) {
      TF_RETURN_IF_ERROR(TakeQuoted(rest, keep));
    } else {
      const std::string_view field = rest.substr(0, rest.find(delimiter_));
      if (keep) token_ += field;
      rest.remove_prefix(field.size());
    }
    ++fields;
  } while (absl::ConsumePrefix(&rest, delimiter_));
  if (const int64_t needed = std::max(first_ + 1, stop_); fields < needed)
    return InvalidArgument(
        "found ", fields, fields == 1 ? " column" : " columns",
        " with delimiter ", Quote(delimiter_), ", expected at least ", needed,
        ", in ", Quote(line.substr(0, 80)));
  return token_;
}

}  // namespace ckpt
