#ifndef CC_CATALOG_VALIDATE_H_
#define CC_CATALOG_VALIDATE_H_

// The checks that every format runs at open, so that reads need none.

#include <cstdint>

#include "absl/types/span.h"
#include "cc/catalog/entry.h"

namespace ckpt {

// Sets the type and shape, unless no tensor could have them.
Status SetTypeAndShape(Entry& entry, int dtype,
                       absl::Span<const int64_t> shape);

// Checks a piece's range against its file and its extent.
Status ValidateStorage(DataType dtype, Piece& piece);

// Checks that the pieces lie in the tensor and tile it, and puts them in order.
Status ValidatePieces(Entry& entry);

// The same for a partitioned tensor, with the error recorded in its entry.
// `missing` is why some slice was left out. The others stay readable.
void ValidateSlices(Entry& entry, Status missing);

// Sorts by name, as a catalog needs. A name that comes twice is DataLoss.
Status SortEntries(std::vector<Entry>& entries);

// Records a failed check, leaving the other entries readable.
void MarkUnreadable(Entry& entry, const Status& error);

// The same for a check that reads the file. A failed read says nothing about
// the tensor, so it is returned instead.
Status KeepOwnError(Entry& entry, const Status& error);

}  // namespace ckpt

#endif  // CC_CATALOG_VALIDATE_H_
