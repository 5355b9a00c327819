#ifndef CC_BASE_DTYPES_H_
#define CC_BASE_DTYPES_H_

#include <cstddef>
#include <string>
#include <vector>

#include "tensorflow/core/framework/types.pb.h"
#include "tensorflow/core/platform/tstring.h"

namespace ckpt {

using tensorflow::DataType;
using tensorflow::tstring;

// Strings and variants have no fixed size. In memory, an element of either is a
// tstring; a variant's holds its serialized VariantTensorDataProto.
inline bool HoldsBytes(DataType dtype) {
  return dtype == tensorflow::DT_STRING || dtype == tensorflow::DT_VARIANT;
}

// Bytes of one element in memory, or 0 for a type that no checkpoint holds.
size_t ElementSize(DataType dtype);

// As `out = text`, which would crash where this throws std::bad_alloc.
void AssignLongText(tstring& out, std::string_view text);
inline void AssignText(tstring& out, std::string_view text) {
  if (text.size() > TF_TString_SmallCapacity) return AssignLongText(out, text);
  out.assign(text.data(), text.size());
}

// The name that tf.as_dtype knows, such as "float32".
std::string DtypeName(DataType dtype);

// Sets `count` elements of `out`, from position `first`, to those of `pattern`
// repeated from the start of `out`.
void FillRepeating(DataType dtype, const void* pattern, int64_t pattern_size,
                   void* out, int64_t first, int64_t count);

// A reusable block of elements of one type.
class Elements {
 public:
  explicit Elements(DataType dtype) : dtype_(dtype) {}

  // Room for `count` elements, valid until the next call.
  void* Resize(size_t count);

 private:
  DataType dtype_;
  std::vector<char> numbers_;
  std::vector<tstring> strings_;
};

}  // namespace ckpt

#endif  // CC_BASE_DTYPES_H_
