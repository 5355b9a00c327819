#ifndef CC_READ_TENSOR_STREAM_H_
#define CC_READ_TENSOR_STREAM_H_

#include <functional>
#include <string>

#include "cc/base/cast_loss.h"
#include "cc/read/scan.h"

namespace ckpt {

using ByteSink = absl::FunctionRef<Status(std::string_view)>;

// A tensor that can be streamed without being held whole.
struct TensorStream {
  std::string name;
  DataType dtype;
  Dims shape;
  std::function<Status(ChunkVisitor)> scan;
  // Strings are scanned a second time for their text, unless this gives it,
  // joined. It is called after `scan`.
  std::function<Status(ByteSink)> text;
};

// Streams `entry` as `dtype`, under `name`. `entry` must outlive the result,
// and so must `loss`, to which each pass adds what its cast loses.
StatusOr<TensorStream> StreamOf(const Entry& entry, std::string name,
                                DataType dtype, const Workers& workers,
                                CastLoss* loss = nullptr);

// The same cast, for any stream of numbers.
TensorStream CastTo(DataType dtype, TensorStream stream, const Workers& workers,
                    CastLoss* loss);

// Is told how many more elements are done.
using Progress = std::function<void(int64_t)>;

// The same stream, which calls `progress`, if set, after each chunk.
TensorStream WithProgress(TensorStream stream, Progress progress);

}  // namespace ckpt

#endif  // CC_READ_TENSOR_STREAM_H_
