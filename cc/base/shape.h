#ifndef CC_BASE_SHAPE_H_
#define CC_BASE_SHAPE_H_

#include <cstdint>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"

namespace ckpt {

using Dims = absl::InlinedVector<int64_t, 3>;

// For dimensions that have passed validation.
int64_t NumElements(absl::Span<const int64_t> shape);

// "[2, 3]", with "?" for a negative dimension.
std::string ShapeText(absl::Span<const int64_t> shape);

}  // namespace ckpt

#endif  // CC_BASE_SHAPE_H_
