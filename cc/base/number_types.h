#ifndef CC_BASE_NUMBER_TYPES_H_
#define CC_BASE_NUMBER_TYPES_H_

// The C++ type behind each numeric dtype.

#include <complex>
#include <cstdint>
#include <type_traits>

#include "cc/base/dtypes.h"
#include "tensorflow/core/framework/numeric_types.h"
#include "tsl/platform/ml_dtypes.h"

namespace ckpt {

template <typename T>
inline constexpr bool kIsComplex = std::is_same_v<T, std::complex<float>> ||
                                   std::is_same_v<T, std::complex<double>>;

template <typename T>
inline constexpr bool kIsSubByteInteger =
    std::is_same_v<T, tsl::int4> || std::is_same_v<T, tsl::uint4> ||
    std::is_same_v<T, tsl::int2> || std::is_same_v<T, tsl::uint2>;

// True for bool too.
template <typename T>
inline constexpr bool kIsInteger =
    std::is_integral_v<T> || kIsSubByteInteger<T>;

// Calls visit(T()) with the type of `dtype`, where a quantized one counts as
// its plain integer. False where the dtype is not a number.
template <typename Visitor>
bool VisitNumberType(DataType dtype, Visitor&& visit) {
  using namespace tensorflow;
  const auto with = [&](auto zero) {
    visit(zero);
    return true;
  };
  switch (dtype) {
    case DT_BOOL:
      return with(bool());
    case DT_INT2:
      return with(tsl::int2());
    case DT_UINT2:
      return with(tsl::uint2());
    case DT_INT4:
      return with(tsl::int4());
    case DT_UINT4:
      return with(tsl::uint4());
    case DT_INT8:
    case DT_QINT8:
      return with(int8_t());
    case DT_UINT8:
    case DT_QUINT8:
      return with(uint8_t());
    case DT_INT16:
    case DT_QINT16:
      return with(int16_t());
    case DT_UINT16:
    case DT_QUINT16:
      return with(uint16_t());
    case DT_INT32:
    case DT_QINT32:
      return with(int32_t());
    case DT_UINT32:
      return with(uint32_t());
    case DT_INT64:
      return with(int64_t());
    case DT_UINT64:
      return with(uint64_t());
#if CKPT_TF_MINOR >= 21
    case DT_FLOAT4_E2M1FN:
      return with(tsl::float4_e2m1fn());
#endif
    case DT_FLOAT8_E5M2:
      return with(tsl::float8_e5m2());
    case DT_FLOAT8_E4M3FN:
      return with(tsl::float8_e4m3fn());
    case DT_FLOAT8_E4M3FNUZ:
      return with(tsl::float8_e4m3fnuz());
    case DT_FLOAT8_E4M3B11FNUZ:
      return with(tsl::float8_e4m3b11fnuz());
    case DT_FLOAT8_E5M2FNUZ:
      return with(tsl::float8_e5m2fnuz());
    case DT_HALF:
      return with(Eigen::half());
    case DT_BFLOAT16:
      return with(Eigen::bfloat16());
    case DT_FLOAT:
      return with(float());
    case DT_DOUBLE:
      return with(double());
    case DT_COMPLEX64:
      return with(std::complex<float>());
    case DT_COMPLEX128:
      return with(std::complex<double>());
    default:
      return false;
  }
}

}  // namespace ckpt

#endif  // CC_BASE_NUMBER_TYPES_H_
