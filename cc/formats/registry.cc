#include "cc/formats/registry.h"

namespace ckpt {

// Declares the function that a format's own file defines, and calls it.
#define CKPT_FORMAT(function)        \
  [] {                               \
    extern const Format* function(); \
    return function();               \
  }()

Formats RegisteredFormats() {
  static const Format* const kFormats[] = {
      CKPT_FORMAT(NewV2Format),
      CKPT_FORMAT(NewShardedKerasFormat),
      CKPT_FORMAT(NewShardedPyTorchFormat),
      CKPT_FORMAT(NewShardedSafetensorsFormat),
      CKPT_FORMAT(NewV1Format),
      CKPT_FORMAT(NewPyTorchFormat),
      CKPT_FORMAT(NewSafetensorsFormat),
      CKPT_FORMAT(NewHdf5Format),
      CKPT_FORMAT(NewNpyFormat),
      CKPT_FORMAT(NewKerasArchiveFormat),
      CKPT_FORMAT(NewNpzFormat),
  };
  return kFormats;
}

}  // namespace ckpt
