#ifndef CC_CHECKPOINT_DELTA_ROWS_H_
#define CC_CHECKPOINT_DELTA_ROWS_H_

#include "cc/checkpoint/delta.h"

namespace ckpt {

// The tensors that ShowAsDelta promises, by name. It fills in the rest of
// `delta`, which must outlive them.
StatusOr<std::vector<Entry>> MergedEntries(DeltaLayout& delta,
                                           uint64_t identity,
                                           const Workers& workers);

}  // namespace ckpt

#endif  // CC_CHECKPOINT_DELTA_ROWS_H_
