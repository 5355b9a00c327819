#include "cc/literal/xla_types.h"

namespace ckpt {

StatusOr<XlaType> XlaTypeOf(DataType dtype) {
  using namespace tensorflow;
  switch (dtype) {
    case DT_BOOL:
      return XlaType{"pred"};
    case DT_INT2:
      return XlaType{"s2"};
    case DT_UINT2:
      return XlaType{"u2"};
    case DT_INT4:
      return XlaType{"s4"};
    case DT_UINT4:
      return XlaType{"u4"};
    case DT_INT8:
    case DT_QINT8:
      return XlaType{"s8"};
    case DT_UINT8:
    case DT_QUINT8:
      return XlaType{"u8"};
    case DT_INT16:
    case DT_QINT16:
      return XlaType{"s16"};
    case DT_UINT16:
    case DT_QUINT16:
      return XlaType{"u16"};
    case DT_INT32:
    case DT_QINT32:
      return XlaType{"s32"};
    case DT_UINT32:
      return XlaType{"u32"};
    case DT_INT64:
      return XlaType{"s64"};
    case DT_UINT64:
      return XlaType{"u64"};
#if CKPT_TF_MINOR >= 21
    case DT_FLOAT4_E2M1FN:
      return XlaType{"f4e2m1fn", 2};
#endif
    case DT_FLOAT8_E5M2:
      return XlaType{"f8e5m2", 2, 2};
    case DT_FLOAT8_E5M2FNUZ:
      return XlaType{"f8e5m2fnuz", 2};
    case DT_FLOAT8_E4M3FN:
      return XlaType{"f8e4m3fn", 3};
    case DT_FLOAT8_E4M3FNUZ:
      return XlaType{"f8e4m3fnuz", 3};
    case DT_FLOAT8_E4M3B11FNUZ:
      return XlaType{"f8e4m3b11fnuz", 3};
    case DT_HALF:
      return XlaType{"f16", 5, 10};
    case DT_BFLOAT16:
      return XlaType{"bf16", 4, 7};
    case DT_FLOAT:
      return XlaType{"f32", 0, 23};
    case DT_DOUBLE:
      return XlaType{"f64", 0, 52};
    case DT_COMPLEX64:
      return XlaType{"c64", 0, 23};
    case DT_COMPLEX128:
      return XlaType{"c128", 0, 52};
    default:
      return InvalidArgument("XLA has no type for ", DtypeName(dtype),
                             ", so a text literal cannot hold it");
  }
}

}  // namespace ckpt
