#ifndef CC_READ_PIECE_COPY_H_
#define CC_READ_PIECE_COPY_H_

// The planner's engine: copies a regular pattern of elements out of one piece.

#include <cstdint>
#include <vector>

#include "cc/base/workers.h"
#include "cc/catalog/checksums.h"
#include "cc/catalog/entry.h"

namespace ckpt {

// A position in the piece and one in the output, both counted in elements.
struct Offsets {
  int64_t source;
  int64_t target;
};

// One loop of the pattern. The source step is at least 0.
struct Axis {
  int64_t count;
  Offsets step;
};

// Runs the loops `axes`, outermost first, from each of `origins`. If `sums`
// is set, the pattern must be one stretch of the piece, and may be copied
// unchecked, with its sums appended.
Status CopyFromPiece(const Entry& entry, const Piece& piece,
                     absl::Span<const Offsets> origins,
                     absl::Span<const Axis> axes, void* out,
                     const Workers& workers, std::vector<PartialSum>* sums);

// The text in strings `first` to `last` of a piece, inclusive.
StatusOr<uint64_t> TextBytesBetween(const Piece& piece, int64_t first,
                                    int64_t last);

}  // namespace ckpt

#endif  // CC_READ_PIECE_COPY_H_
