#ifndef CC_BASE_CAST_H_
#define CC_BASE_CAST_H_

#include <cstdint>

#include "cc/base/dtypes.h"
#include "cc/base/workers.h"

namespace ckpt {

// Whether Cast takes this type.
bool IsNumber(DataType dtype);

// Converts between two number types as tf.cast does. Where that is undefined, a
// NaN becomes the integer 0, and other floats saturate to 64 bits and then
// wrap.
Status Cast(DataType from, const void* in, DataType to, void* out,
            int64_t count, const Workers& workers);

}  // namespace ckpt

#endif  // CC_BASE_CAST_H_
