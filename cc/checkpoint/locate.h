#ifndef CC_CHECKPOINT_LOCATE_H_
#define CC_CHECKPOINT_LOCATE_H_

#include <string>
#include <string_view>

#include "cc/formats/registry.h"

namespace ckpt {

struct Location {
  const Format* format;
  // The main file, which names this checkpoint alone.
  std::string path;
};

// Finds the checkpoint that any of the path forms in docs/formats.md means.
StatusOr<Location> Locate(std::string_view path,
                          Formats formats = RegisteredFormats());

}  // namespace ckpt

#endif  // CC_CHECKPOINT_LOCATE_H_
