#include "cc/text/parsed_lines.h"

#include "cc/io/line_blocks.h"
#include "cc/text/vector_lines.h"
#include "utf8_validity.h"

namespace ckpt {
namespace {

template <typename AddLine>
void AddLines(std::string_view text, ParsedLines& lines, AddLine add,
              bool spaces_are_blank = false) {
  int64_t rows = lines.rows;
  while (!text.empty()) {
    const std::string_view line = TakeLine(text);
    if (line.empty() ||
        (spaces_are_blank && WithoutTrailingSpace(line).empty())) {
      lines.blanks.Add(rows);
    } else if (Status status = add(line); status.ok()) {
      ++rows;
    } else {
      lines.error = std::move(status);
      break;
    }
  }
  lines.rows = rows;
}

}  // namespace

void ParsedLines::Parse(std::string_view text, const LineFormat& format,
                        int64_t width, bool validate_utf8) {
  keys.Truncate(0);
  values.Truncate(0);
  rows = 0;
  blanks = {};
  error = OkStatus();
  if (validate_utf8 && !IsUtf8(text)) {
    text = text.substr(
        0, text.rfind('\n', utf8_range::SpanStructurallyValid(text)) + 1);
    error = NotUtf8();
  }
  // A plain vocabulary has nothing to parse.
  if (format.key_column == kWholeLine && keys.holds_strings() &&
      format.value_column == kLineNumber) {
    if (Status status = keys.AddLines(text); !status.ok())
      return void(error = std::move(status));
    rows = keys.size();
    return AddLines(text, *this,
                    [&](std::string_view line) { return keys.Add(line); });
  }
  LineParser parser(format);
  AddLines(
      text, *this,
      [&](std::string_view line) {
        return parser.Parse(line, width, keys, values);
      },
      format.word_vectors);
}

Status ParsedLines::Append(const ParsedLines& later) {
  TF_RETURN_IF_ERROR(keys.Append(later.keys));
  TF_RETURN_IF_ERROR(values.Append(later.values));
  blanks.Append(later.blanks, rows);
  rows += later.rows;
  error = later.error;
  return OkStatus();
}

Status NotUtf8() {
  return InvalidArgument(
      "it is not UTF-8; save the file as UTF-8, or pass validate_utf8=False to "
      "take its bytes as they are");
}

}  // namespace ckpt
