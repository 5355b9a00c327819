#ifndef CC_LITERAL_XLA_TYPES_H_
#define CC_LITERAL_XLA_TYPES_H_

#include <string_view>

#include "cc/base/dtypes.h"
#include "cc/base/status.h"

namespace ckpt {

struct XlaType {
  std::string_view name;
  // Significant digits printed, for floats of up to 16 bits.
  int digits = 0;
  // Bits of a NaN's payload, where XLA prints it.
  int payload_bits = 0;
};

// InvalidArgument for strings and variants.
StatusOr<XlaType> XlaTypeOf(DataType dtype);

}  // namespace ckpt

#endif  // CC_LITERAL_XLA_TYPES_H_
