#include "cc/base/dtypes.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "tensorflow/core/framework/types.h"

namespace ckpt {

size_t ElementSize(DataType dtype) {
  if (HoldsBytes(dtype)) return sizeof(tstring);
  const bool known = tensorflow::DataType_IsValid(dtype) &&
                     dtype != tensorflow::DT_INVALID &&
                     !tensorflow::IsRefType(dtype);
  return known && dtype != tensorflow::DT_RESOURCE
             ? tensorflow::DataTypeSize(dtype)
             : 0;
}

void AssignLongText(tstring& out, std::string_view text) {
  const size_t capacity = TF_align16(text.size() + 1) - 1;
  auto* bytes = static_cast<char*>(std::malloc(capacity + 1));
  if (bytes == nullptr) throw std::bad_alloc();
  std::memcpy(bytes, text.data(), text.size());
  bytes[text.size()] = '\0';
  auto* raw = reinterpret_cast<TF_TString*>(&out);
  TF_TString_Dealloc(raw);
  raw->u.large = {TF_TString_ToInternalSizeT(text.size(), TF_TSTR_LARGE),
                  capacity, bytes};
}

std::string DtypeName(DataType dtype) {
  if (dtype == tensorflow::DT_HALF) return "float16";
  if (dtype == tensorflow::DT_FLOAT) return "float32";
  if (dtype == tensorflow::DT_DOUBLE) return "float64";
  return tensorflow::DataTypeString(dtype);
}

void FillRepeating(DataType dtype, const void* pattern, int64_t pattern_size,
                   void* out, int64_t first, int64_t count) {
  const auto fill = [&](auto element) {
    using T = decltype(element);
    const T* from = static_cast<const T*>(pattern);
    T* to = static_cast<T*>(out);
    if (pattern_size == 1) return void(std::fill_n(to + first, count, *from));
    for (int64_t at = first, end = first + count; at < end;) {
      const int64_t skip = at % pattern_size,
                    size = std::min(pattern_size - skip, end - at);
      std::copy_n(from + skip, size, to + at);
      at += size;
    }
  };
  if (HoldsBytes(dtype)) return fill(tstring());
  switch (ElementSize(dtype)) {
    case 1:
      return fill(std::array<char, 1>());
    case 2:
      return fill(std::array<char, 2>());
    case 4:
      return fill(std::array<char, 4>());
    case 8:
      return fill(std::array<char, 8>());
    default:
      return fill(std::array<char, 16>());
  }
}

void* Elements::Resize(size_t count) {
  if (HoldsBytes(dtype_)) {
    strings_.resize(count);
    return strings_.data();
  }
  numbers_.resize(count * ElementSize(dtype_));
  return numbers_.data();
}

}  // namespace ckpt
