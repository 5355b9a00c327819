#ifndef CC_READ_SUBSCRIPT_H_
#define CC_READ_SUBSCRIPT_H_

// NumPy's basic indexing, for both faces and for shape inference.

#include <cstdint>
#include <string_view>

#include "cc/read/slices.h"

namespace ckpt {

// Stands for an omitted bound of a slice.
inline constexpr int64_t kOmitted = INT64_MIN;

struct Subscript {
  Selection selection;
  Dims shape;
};

// `kinds` has a character for each term between the brackets: 'i' for an
// integer, 's' for a slice, 'n' for a new axis and '.' for an ellipsis.
// `bounds` has the integer, or the start, stop and step, of each in turn.
//
// While tracing, a negative dimension is unknown, and so is every bound where
// `bounds` is null. Only the result's shape then has a meaning.
StatusOr<Subscript> ResolveSubscript(absl::Span<const int64_t> shape,
                                     std::string_view kinds,
                                     const absl::Span<const int64_t>* bounds);

// The same for a stored tensor, which must be able to serve the result.
StatusOr<Subscript> ResolveSubscript(const Entry& entry, std::string_view kinds,
                                     absl::Span<const int64_t> bounds);

}  // namespace ckpt

#endif  // CC_READ_SUBSCRIPT_H_
