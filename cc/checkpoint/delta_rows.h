#ifndef CC_CHECKPOINT_DELTA_ROWS_H_
#define CC_CHECKPOINT_DELTA_ROWS_H_

#include "cc/checkpoint/row_places.h"

namespace ckpt {

// The tensors that ShowAsDelta promises, by name. It fills in the rest of
// `delta`, which must outlive them.
StatusOr<std::vector<Entry>> MergedEntries(DeltaLayout& delta,
                                           uint64_t identity,
                                           const Workers& workers);

// Those of such an entry, which it keeps, or null for any other.
StatusOr<const RowPlaces*> PlacesOf(const Entry& entry, const Workers& workers);

}  // namespace ckpt

#endif  // CC_CHECKPOINT_DELTA_ROWS_H_
