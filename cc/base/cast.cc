#include "cc/base/cast.h"

#include <algorithm>
#include <cmath>

#include "cc/base/number_types.h"
#include "tensorflow/core/platform/denormal.h"

namespace ckpt {
namespace {

// Casts pass through a type that holds the source exactly, which needs five
// conversions for each target instead of one for each pair.
template <typename T>
using Wide = std::conditional_t<
    kIsComplex<T>, std::complex<double>,
    std::conditional_t<std::is_same_v<T, uint64_t> || std::is_same_v<T, double>,
                       T, std::conditional_t<kIsInteger<T>, int64_t, float>>>;

template <typename To, typename From>
To Narrow(From value) {
  if constexpr (kIsComplex<To> && kIsComplex<From>) {
    return To(value);
  } else if constexpr (kIsComplex<From>) {
    return Narrow<To>(value.real());
  } else if constexpr (kIsComplex<To>) {
    return To(static_cast<typename To::value_type>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (kIsInteger<To> && std::is_floating_point_v<From>) {
    if (std::abs(value) < 0x1p63)
      return static_cast<To>(static_cast<int64_t>(value));
    if (std::isnan(value)) return To(0);
    if constexpr (std::is_same_v<To, uint64_t>) {
      if (value > 0)
        return value < 0x1p64 ? static_cast<uint64_t>(value) : UINT64_MAX;
    }
    return static_cast<To>(value > 0 ? INT64_MAX : INT64_MIN);
  } else if constexpr (kIsInteger<To> || std::is_floating_point_v<To> ||
                       (sizeof(To) == 1 && std::is_floating_point_v<From>)) {
    return static_cast<To>(value);
  } else {
    return static_cast<To>(static_cast<float>(value));
  }
}

template <typename From>
void NarrowAll(const From* in, DataType to, void* out, int64_t count) {
  VisitNumberType(to, [&](auto zero) {
    std::transform(in, in + count, static_cast<decltype(zero)*>(out),
                   Narrow<decltype(zero), From>);
  });
}

}  // namespace

bool IsNumber(DataType dtype) {
  return VisitNumberType(dtype, [](auto) {});
}

Status Cast(DataType from, const void* in, DataType to, void* out,
            int64_t count, const Workers& workers) {
  constexpr int64_t kBlock = 512;
  const size_t out_size = ElementSize(to);
  return workers.ForRanges(
      count, 128 * kBlock, [&](int64_t begin, int64_t end) {
        // Otherwise the result would depend on which thread took the task.
        const tsl::port::ScopedDontFlushDenormal keep_subnormals;
        VisitNumberType(from, [&](auto zero) {
          // A stored bool may be any byte.
          constexpr bool kIsBool = std::is_same_v<decltype(zero), bool>;
          using From = std::conditional_t<kIsBool, uint8_t, decltype(zero)>;
          Wide<From> block[kBlock];
          for (int64_t at = begin; at < end; at += kBlock) {
            const int64_t size = std::min(kBlock, end - at);
            const From* values = static_cast<const From*>(in) + at;
            for (int64_t i = 0; i < size; ++i) {
              if constexpr (kIsBool) {
                block[i] = values[i] != 0;
              } else {
                block[i] = static_cast<Wide<From>>(values[i]);
              }
            }
            NarrowAll(block, to, static_cast<char*>(out) + at * out_size, size);
          }
        });
        return OkStatus();
      });
}

}  // namespace ckpt
