#ifndef CC_READ_TENSOR_STREAM_H_
#define CC_READ_TENSOR_STREAM_H_

#include <functional>
#include <string>

#include "cc/read/scan.h"

namespace ckpt {

// A tensor that can be streamed, more than once, without being held whole.
struct TensorStream {
  std::string name;
  DataType dtype;
  Dims shape;
  std::function<Status(ChunkVisitor)> scan;
};

// Streams `entry` as `dtype`, under `name`. `entry` must outlive the result.
StatusOr<TensorStream> StreamOf(const Entry& entry, std::string name,
                                DataType dtype, bool verify,
                                const Workers& workers);

}  // namespace ckpt

#endif  // CC_READ_TENSOR_STREAM_H_
