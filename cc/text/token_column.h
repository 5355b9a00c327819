#ifndef CC_TEXT_TOKEN_COLUMN_H_
#define CC_TEXT_TOKEN_COLUMN_H_

#include <string>
#include <string_view>
#include <vector>

#include "cc/base/status.h"

namespace ckpt {

// Takes a token out of a line of delimited fields. Not thread-safe.
class TokenColumn {
 public:
  // The fields from `first` up to `stop`, or with -1 to the end, and the
  // delimiters between them. `quoted` reads the quotes of RFC 4180.
  TokenColumn(int64_t first, int64_t stop, std::string delimiter, bool quoted)
      : first_(first),
        stop_(stop),
        delimiter_(std::move(delimiter)),
        quoted_(quoted) {}

  // Valid until the next call. OutOfRange where the line ends inside quotes, so
  // that the record goes on in the next.
  StatusOr<std::string_view> Take(std::string_view line);

 private:
  Status TakeQuoted(std::string_view& rest, bool keep);

  const int64_t first_;
  const int64_t stop_;
  const std::string delimiter_;
  const bool quoted_;
  std::string token_;
};

}  // namespace ckpt

#endif  // CC_TEXT_TOKEN_COLUMN_H_
