#include "cc/formats/tensorflow/v1_values.h"

#include <cstring>

#include "cc/catalog/string_layout.h"

namespace ckpt {
namespace {

Status CheckCount(int64_t found, int64_t expected) {
  return found == expected ? OkStatus()
                           : DataLoss("a slice holds ", found,
                                      " values, expected ", expected);
}

// Narrow types are stored widened, and complex ones as two `parts`.
template <typename Field>
StatusOr<std::string> Narrow(const Field& field, DataType dtype, int64_t count,
                             int parts = 1) {
  TF_RETURN_IF_ERROR(CheckCount(field.size(), count * parts));
  const size_t width = ElementSize(dtype) / parts;
  if (width == sizeof(field[0]))
    return std::string(reinterpret_cast<const char*>(field.data()),
                       field.size() * width);
  std::string bytes(field.size() * width, '\0');
  for (int i = 0; i < field.size(); ++i)
    std::memcpy(&bytes[i * width], field.data() + i, width);
  return bytes;
}

StatusOr<std::string> EncodeStrings(const tensorflow::TensorProto& proto,
                                    int64_t count) {
  TF_RETURN_IF_ERROR(CheckCount(proto.string_val_size(), count));
  StringsEncoder strings;
  for (const std::string& text : proto.string_val()) strings.Add(text);
  return std::move(strings).Finish();
}

}  // namespace

StatusOr<std::string> DecodeV1Values(const tensorflow::TensorProto& proto,
                                     DataType dtype, int64_t count) {
  using namespace tensorflow;
  switch (dtype) {
    case DT_FLOAT:
      return Narrow(proto.float_val(), dtype, count);
    case DT_DOUBLE:
      return Narrow(proto.double_val(), dtype, count);
    case DT_COMPLEX64:
      return Narrow(proto.scomplex_val(), dtype, count, 2);
    case DT_COMPLEX128:
      return Narrow(proto.dcomplex_val(), dtype, count, 2);
    case DT_HALF:
    case DT_BFLOAT16:
      return Narrow(proto.half_val(), dtype, count);
    case DT_BOOL:
      return Narrow(proto.bool_val(), dtype, count);
    case DT_INT64:
      return Narrow(proto.int64_val(), dtype, count);
    case DT_INT8:
    case DT_INT16:
    case DT_INT32:
    case DT_UINT8:
    case DT_UINT16:
    case DT_QINT8:
    case DT_QUINT8:
    case DT_QINT32:
      return Narrow(proto.int_val(), dtype, count);
    case DT_STRING:
      return EncodeStrings(proto, count);
    default:
      return DataLoss("V1 checkpoints do not store ", DtypeName(dtype));
  }
}

}  // namespace ckpt
