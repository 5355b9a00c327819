// A line of a word-vector file: a token, which may hold spaces, and its
// numbers.
#ifndef CC_TEXT_VECTOR_LINES_H_
#define CC_TEXT_VECTOR_LINES_H_

#include <string_view>

#include "cc/table/column.h"

namespace ckpt {

inline bool IsVectorSpace(char c) { return c == ' ' || c == '\t'; }

inline std::string_view WithoutTrailingSpace(std::string_view text) {
  while (!text.empty() && IsVectorSpace(text.back())) text.remove_suffix(1);
  return text;
}

// How many numbers end the line, if a token comes before them.
int64_t CountTrailingNumbers(std::string_view line);

// Sets `width` values from the last fields, and returns all before them.
StatusOr<std::string_view> ParseVectorLine(std::string_view line, int64_t width,
                                           float* values);

}  // namespace ckpt

#endif  // CC_TEXT_VECTOR_LINES_H_
