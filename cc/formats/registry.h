#ifndef CC_FORMATS_REGISTRY_H_
#define CC_FORMATS_REGISTRY_H_

#include "absl/types/span.h"
#include "cc/formats/format.h"

namespace ckpt {

using Formats = absl::Span<const Format* const>;

// Every format that we read, in the order in which they are asked.
Formats RegisteredFormats();

}  // namespace ckpt

#endif  // CC_FORMATS_REGISTRY_H_
