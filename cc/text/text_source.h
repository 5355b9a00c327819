#ifndef CC_TEXT_TEXT_SOURCE_H_
#define CC_TEXT_TEXT_SOURCE_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "cc/table/table.h"
#include "cc/text/text_fields.h"

namespace ckpt {

// What a blank line does to line numbers.
enum class OnBlank { kError, kSkip, kKeep };

// From "error", "skip" or "keep".
inline OnBlank OnBlankNamed(std::string_view name) {
  return name == "skip"   ? OnBlank::kSkip
         : name == "keep" ? OnBlank::kKeep
                          : OnBlank::kError;
}

struct TextOptions {
  LineFormat format;
  // How many entries to read; -1 for all.
  int64_t vocab_size = -1;
  // The first line number.
  int64_t offset = 0;
  int64_t skip_lines = 0;
  OnBlank on_blank = OnBlank::kError;
  bool validate_utf8 = true;
  std::string spill_directory;
  // Whether whole lines of spaces at the end count as blank.
  bool drops_blank_end = false;
};

struct TextSummary {
  // Of the text that was read.
  int64_t crc = -1;
  // How many line numbers were given out.
  int64_t numbers = -1;
};

// Parses a text file on all threads. The error is that of the first bad line.
StatusOr<TableRows> ReadTextRows(std::string_view path,
                                 const TextOptions& options,
                                 const Workers& workers, TextSummary& summary);

}  // namespace ckpt

#endif  // CC_TEXT_TEXT_SOURCE_H_
