// The graph by which tf.train.Checkpoint matches objects with tensors.
#ifndef CC_CHECKPOINT_OBJECT_GRAPH_H_
#define CC_CHECKPOINT_OBJECT_GRAPH_H_

#include <map>
#include <set>
#include <string>

#include "cc/checkpoint/checkpoint.h"

namespace ckpt {

// The checkpoint's object graph without the tensors that `new_keys` lacks, and
// with the others under their new keys.
StatusOr<std::string> PrunedObjectGraph(
    const Checkpoint& checkpoint,
    const std::map<std::string, std::string>& new_keys);

// The tensors that only an optimizer needs.
StatusOr<std::set<const Entry*>> OptimizerState(const Checkpoint& checkpoint);

}  // namespace ckpt

#endif  // CC_CHECKPOINT_OBJECT_GRAPH_H_
