#ifndef CC_TEXT_PARSED_LINES_H_
#define CC_TEXT_PARSED_LINES_H_

#include <cstdint>
#include <string_view>

#include "cc/text/blank_lines.h"
#include "cc/text/text_fields.h"

namespace ckpt {

// Consecutive lines, parsed up to the first bad one. Threads fill neighbouring
// ones at once, so each has its own cache lines.
struct alignas(128) ParsedLines {
  explicit ParsedLines(const LineFormat& format,
                       const std::string& spill_directory = "")
      : keys(format.key_dtype, spill_directory),
        values(format.value_dtype, spill_directory) {}

  // Replaces the contents, keeping their memory. `text` is whole lines.
  void Parse(std::string_view text, const LineFormat& format, int64_t width,
             bool validate_utf8);

  // Adds the lines that follow these, which must have no error.
  Status Append(const ParsedLines& later);

  Column keys;
  Column values;
  int64_t rows = 0;
  BlankLines blanks;
  Status error;  // Of the line that would have made the next row.
};

// The error of a line that is not UTF-8.
Status NotUtf8();

}  // namespace ckpt

#endif  // CC_TEXT_PARSED_LINES_H_
