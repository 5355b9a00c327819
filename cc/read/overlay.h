#ifndef CC_READ_OVERLAY_H_
#define CC_READ_OVERLAY_H_

#include <memory>
#include <vector>

#include "cc/catalog/entry.h"

namespace ckpt {

// How the rows of a delta, or of a table in training, lie on a stored matrix.
// Row r below `kept`, unless it is `changed`, is `scale` times the r-th row of
// `base` that is not `removed`.
struct Overlay {
  // The row that this one of the base still is, or -1.
  int64_t RowOf(int64_t base_row) const;

  // The overlay of rows that lie on the first `taken` of these. Both lists
  // ascend, and count in these rows.
  Overlay Under(int64_t taken, absl::Span<const int64_t> now_removed,
                absl::Span<const int64_t> now_changed, float factor) const;

  const Entry* base;
  int64_t kept;
  float scale = 1;
  // Both ascend.
  std::vector<int64_t> removed, changed;
};

// A stored tensor is its own base. Null for rows that lie on none.
std::shared_ptr<const Overlay> OverlayOf(const Entry& entry);

}  // namespace ckpt

#endif  // CC_READ_OVERLAY_H_
