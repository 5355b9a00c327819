#ifndef CC_CHECKPOINT_BUNDLE_WRITER_H_
#define CC_CHECKPOINT_BUNDLE_WRITER_H_

#include <functional>
#include <string>
#include <vector>

#include "cc/checkpoint/scan.h"

namespace ckpt {

// A tensor that can be streamed, more than once, without being held whole.
struct TensorSource {
  std::string name;
  DataType dtype;
  Dims shape;
  std::function<Status(ChunkVisitor)> scan;
};

// Streams `entry` as `dtype`, under `name`. `entry` must outlive the result.
StatusOr<TensorSource> SourceOf(const Entry& entry, std::string name,
                                DataType dtype, bool verify,
                                const Workers& workers);

// Writes a V2 checkpoint of one shard, whole or not at all, in bounded memory.
// Entries are aligned and never sliced, so stock TensorFlow reads every dtype.
Status WriteBundle(std::string_view prefix, std::vector<TensorSource> tensors);

}  // namespace ckpt

#endif  // CC_CHECKPOINT_BUNDLE_WRITER_H_
