#ifndef CC_LITERAL_CELL_TEXT_H_
#define CC_LITERAL_CELL_TEXT_H_

// One value of a text literal, to and from the text that XLA prints. Callers
// must turn off the flushing of subnormals, which TensorFlow's threads have on.

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "cc/base/number_text.h"
#include "cc/literal/xla_types.h"

namespace ckpt {

// Enough for a complex128.
inline constexpr size_t kMaxCellChars = 64;

inline char* PutText(std::string_view text, char* out) {
  return std::copy(text.begin(), text.end(), out);
}

template <typename T>
double AsDouble(T value) {
  return static_cast<
      std::conditional_t<std::is_same_v<T, double>, double, float>>(value);
}

template <typename T>
char* FormatNan(T value, const XlaType& type, char* out) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  out = PutText(bits >> (8 * sizeof value - 1) ? "-nan" : "nan", out);
  const uint64_t payload = bits & ((uint64_t{1} << type.payload_bits) - 1);
  if (type.payload_bits == 0 || payload == uint64_t{1}
                                               << (type.payload_bits - 1))
    return out;
  out = PutText("(0x", out);
  return PutText(")", std::to_chars(out, out + 16, payload, 16).ptr);
}

// %.6g or %.15g where that parses back equal, else %.9g or %.17g. The short
// form does so exactly when the shortest exact one has no more digits.
template <typename T>
int DigitsFor(T value) {
  char text[32];
  const char* end = std::to_chars(text, text + sizeof text, std::abs(value),
                                  std::chars_format::scientific)
                        .ptr;
  const int digits = std::find<const char*>(text, end, 'e') - text - 1;
  return digits <= std::numeric_limits<T>::digits10
             ? std::numeric_limits<T>::digits10
             : std::numeric_limits<T>::max_digits10;
}

// %.9g for a float that prints without an exponent and surely needs all nine
// digits, which is most of them. Null for any other.
inline char* FormatPlainFloat(float value, char* out) {
  // 24 bits times at most 10^12 is exact in a double.
  double scaled = std::abs(value);
  int point = 9;
  for (; scaled < 1e8 && point > -3; --point) scaled *= 10;
  if (!(scaled >= 1e8 && scaled < 1e9)) return nullptr;
  const uint32_t rounded = std::llrint(scaled);
  // Six digits that parse back equal lie within 60 of these nine.
  if ((rounded + 64) % 1000 <= 128) return nullptr;
  char digits[9];
  std::to_chars(digits, digits + 9, rounded);
  std::string_view fraction(digits + std::max(point, 0),
                            9 - std::max(point, 0));
  fraction = fraction.substr(0, fraction.find_last_not_of('0') + 1);
  if (value < 0) *out++ = '-';
  out = PutText(point > 0 ? std::string_view(digits, point) : "0", out);
  if (fraction.empty()) return out;
  return PutText(
      fraction, PutText(std::string_view(".000", 1 - std::min(point, 0)), out));
}

template <typename T>
char* FormatCell(const T& value, const XlaType& type, char* out) {
  char* const limit = out + kMaxCellChars / 2;
  if constexpr (std::is_same_v<T, bool>) {
    return PutText(reinterpret_cast<const uint8_t&>(value) ? "true" : "false",
                   out);
  } else if constexpr (kIsComplex<T>) {
    out = FormatCell(value.real(), type, PutText("(", out));
    return PutText(")", FormatCell(value.imag(), type, PutText(", ", out)));
  } else if constexpr (kIsInteger<T>) {
    return std::to_chars(
               out, limit,
               static_cast<
                   std::conditional_t<std::is_same_v<T, uint64_t>, T, int64_t>>(
                   value))
        .ptr;
  } else {
    if constexpr (std::is_same_v<T, float>) {
      if (char* end = FormatPlainFloat(value, out)) return end;
    }
    const double wide = AsDouble(value);
    if (std::isnan(wide)) return FormatNan(value, type, out);
    int digits = type.digits;
    if constexpr (std::is_floating_point_v<T>) digits = DigitsFor(value);
    return std::to_chars(out, limit, wide, std::chars_format::general, digits)
        .ptr;
  }
}

// `payload` is what follows "nan".
template <typename T>
bool ParseNan(bool negative, std::string_view payload, const XlaType& type,
              T& value) {
  value = std::numeric_limits<T>::quiet_NaN();
  if (!std::isnan(AsDouble(value))) return false;
  uint64_t bits = 0, mantissa = (uint64_t{1} << type.payload_bits) / 2;
  std::memcpy(&bits, &value, sizeof value);
  if (!payload.empty()) {
    if (!absl::ConsumePrefix(&payload, "(0x") ||
        !absl::ConsumeSuffix(&payload, ")") ||
        !absl::SimpleHexAtoi(payload, &mantissa) || mantissa == 0 ||
        mantissa >> type.payload_bits != 0)
      return false;
  }
  bits = bits >> type.payload_bits << type.payload_bits | mantissa;
  if (negative) bits |= uint64_t{1} << (8 * sizeof value - 1);
  std::memcpy(static_cast<void*>(&value), &bits, sizeof value);
  return true;
}

// False where the text is not a value that the type can hold.
template <typename T>
bool ParseCell(std::string_view text, const XlaType& type, T& value) {
  text = absl::StripAsciiWhitespace(text);
  if constexpr (kIsComplex<T>) {
    auto* parts = reinterpret_cast<typename T::value_type*>(&value);
    if (!absl::ConsumePrefix(&text, "(") || !absl::ConsumeSuffix(&text, ")"))
      return false;
    const size_t comma = text.find(',');
    return comma != text.npos &&
           ParseCell(text.substr(0, comma), type, parts[0]) &&
           ParseCell(text.substr(comma + 1), type, parts[1]);
  } else if constexpr (kIsInteger<T>) {
    return ParseNumber(text, value);
  } else {
    std::string_view magnitude = text;
    const bool negative = absl::ConsumePrefix(&magnitude, "-");
    if (absl::StartsWithIgnoreCase(magnitude, "nan"))
      return ParseNan(negative, magnitude.substr(3), type, value);
    if (!ParseNumber(text, value)) return false;
    // A number too large for the type must not turn into something else.
    const double wide = AsDouble(value);
    if (text.find_first_of("iI") != text.npos) return std::isinf(wide);
    double exact = 0;
    const bool saturated =
        sizeof(T) == 1 && ParseNumber(text, exact) &&
        std::abs(exact) > 1.25 * AsDouble(std::numeric_limits<T>::max());
    return std::isfinite(wide) && !saturated;
  }
}

}  // namespace ckpt

#endif  // CC_LITERAL_CELL_TEXT_H_
