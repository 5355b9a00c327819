#ifndef CC_CHECKPOINT_EXTRACT_H_
#define CC_CHECKPOINT_EXTRACT_H_

#include <string>
#include <vector>

#include "cc/checkpoint/checkpoint.h"
#include "cc/read/tensor_stream.h"

namespace ckpt {

struct Extracted {
  const Entry* entry;
  std::string name;
  DataType dtype;
};

// Streams tensors of `checkpoint` into a new one, whose object graph, if it
// gets one, is pruned to match. Returns a warning for each tensor that its cast
// has ruined values of.
StatusOr<std::vector<std::string>> Extract(
    const Checkpoint& checkpoint, const std::vector<Extracted>& tensors,
    std::string_view destination, const Workers& workers,
    const Progress& progress = nullptr);

}  // namespace ckpt

#endif  // CC_CHECKPOINT_EXTRACT_H_
