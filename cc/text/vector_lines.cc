#include "cc/text/vector_lines.h"

#include "absl/strings/numbers.h"

namespace ckpt {
namespace {

// Takes a plain decimal of up to 15 digits, and the space after it. Both its
// digits and its power of ten are exact doubles, so their quotient is rounded
// as strtod would.
[[gnu::always_inline]] inline bool TakeDecimal(const char*& at, const char* end,
                                               float& value) {
  static constexpr double kPowers[] = {1e0,  1e1,  1e2,  1e3, 1e4,  1e5,
                                       1e6,  1e7,  1e8,  1e9, 1e10, 1e11,
                                       1e12, 1e13, 1e14, 1e15};
  static constexpr double kSigns[] = {1, -1};
  if (at >= end) return false;
  const bool negative = *at == '-';
  const char* const first = at += negative;
  uint64_t digits = 0;
  const auto take_digits = [&] {
    for (uint8_t digit; at < end && (digit = *at - '0') < 10; ++at)
      digits = digits * 10 + digit;
  };
  take_digits();
  const int64_t whole = at - first;
  const char* const fraction = at += at < end && *at == '.';
  take_digits();
  const int64_t places = at - fraction;
  if (whole == 0 || whole + places > 15 || (at < end && *at != ' '))
    return false;
  value = static_cast<int64_t>(digits) / kPowers[places] * kSigns[negative];
  at += at < end;
  return true;
}

// Takes the last field off `line`, with one space before it. The first field is
// a token, even if it looks like a number.
bool TakeLastNumber(std::string_view& line, float& value) {
  const std::string_view rest = WithoutTrailingSpace(line);
  const size_t space = rest.find_last_of(" \t");
  double wide;
  if (space == rest.npos || !absl::SimpleAtod(rest.substr(space + 1), &wide))
    return false;
  value = wide;
  line = rest.substr(0, space);
  return true;
}

}  // namespace

int64_t CountTrailingNumbers(std::string_view line) {
  int64_t count = 0;
  for (float value; TakeLastNumber(line, value);) ++count;
  return count;
}

StatusOr<std::string_view> ParseVectorLine(std::string_view line, int64_t width,
                                           float* values) {
  line = WithoutTrailingSpace(line);
  if (const size_t space = line.find(' '); space != line.npos) {
    const char *at = line.data() + space + 1, *const end =
                                                  line.data() + line.size();
    int64_t count = 0;
    for (const char* field = at; count < width; field = at, ++count) {
      if (TakeDecimal(at, end, values[count])) continue;
      const std::string_view rest(field, end - field),
          text = rest.substr(0, rest.find(' '));
      double wide;
      if (!absl::SimpleAtod(text, &wide)) break;
      values[count] = wide;
      at = std::min(field + text.size() + 1, end);
    }
    if (count == width && at == end) return line.substr(0, space);
  }
  std::string_view token = line;
  for (int64_t i = width; i-- > 0;) {
    if (!TakeLastNumber(token, values[i]))
      return InvalidArgument("it ends in ", width - 1 - i,
                             " numbers, expected a token and ", width, ", in ",
                             Quote(line.substr(0, 80)));
  }
  // Columns may be lined up with more spaces, and a token may be just one.
  return WithoutTrailingSpace(token).empty() ? token
                                             : WithoutTrailingSpace(token);
}

}  // namespace ckpt
