#ifndef CC_FORMATS_TENSORFLOW_V1_VALUES_H_
#define CC_FORMATS_TENSORFLOW_V1_VALUES_H_

#include <string>

#include "cc/catalog/entry.h"
#include "tensorflow/core/framework/tensor.pb.h"

namespace ckpt {

// Turns the typed fields of a V1 slice into the bytes that a bundle would
// store.
StatusOr<std::string> DecodeV1Values(const tensorflow::TensorProto& proto,
                                     DataType dtype, int64_t count);

}  // namespace ckpt

#endif  // CC_FORMATS_TENSORFLOW_V1_VALUES_H_
