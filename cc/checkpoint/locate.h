#ifndef CC_CHECKPOINT_LOCATE_H_
#define CC_CHECKPOINT_LOCATE_H_

#include <string>
#include <string_view>
#include <vector>

#include "cc/base/status.h"

namespace ckpt {

enum class Format { kBundle, kV1, kSafetensors, kShardedSafetensors };

struct Location {
  Format format;
  // Absolute, and names this checkpoint alone: the index, or the (first) file.
  std::string path;
  // Every file of a V1 checkpoint.
  std::vector<std::string> shards;
};

// Finds the checkpoint that any of the path forms in docs/formats.md means.
StatusOr<Location> Locate(std::string_view path);

}  // namespace ckpt

#endif  // CC_CHECKPOINT_LOCATE_H_
