#ifndef CC_BASE_NUMBER_TEXT_H_
#define CC_BASE_NUMBER_TEXT_H_

#include <limits>
#include <string_view>

#include "absl/strings/numbers.h"
#include "cc/base/number_types.h"

namespace ckpt {

// Parses a real number, with any space around it. An integer must fit its type;
// a float is rounded to it, to infinity if need be.
template <typename T>
bool ParseNumber(std::string_view text, T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    return absl::SimpleAtob(absl::StripAsciiWhitespace(text), &value);
  } else if constexpr (std::is_same_v<T, uint64_t> ||
                       std::is_same_v<T, int64_t>) {
    return absl::SimpleAtoi(text, &value);
  } else if constexpr (kIsInteger<T>) {
    int64_t wide;
    if (!absl::SimpleAtoi(text, &wide)) return false;
    value = static_cast<T>(wide);
    return static_cast<int64_t>(value) == wide;
  } else if constexpr (std::is_same_v<T, double>) {
    return absl::SimpleAtod(text, &value);
  } else {
    float wide;
    if (!absl::SimpleAtof(text, &wide)) return false;
    value = static_cast<T>(wide);
    return true;
  }
}

}  // namespace ckpt

#endif  // CC_BASE_NUMBER_TEXT_H_
