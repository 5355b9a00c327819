// The columns of a table in the versions of a model. Each is a chain of its
// own: a packed table or a delta, under deltas of what changed. In an open
// table, the first has the keys, and the others have the same rows in order.
#ifndef CC_TRAINING_ADOPTING_H_
#define CC_TRAINING_ADOPTING_H_

#include "cc/training/mutable_rows.h"

namespace ckpt {

// Whether these columns go into a version as one: one of a closed table, or an
// open one's values and then its others.
Status CheckTogether(const MutableRows& table, absl::Span<const int> columns);

// Opens the top of that column's chain.
StatusOr<std::shared_ptr<const BaseRows>> OpenTop(
    const MutableRows& table, const VectorColumns& columns, int id,
    const std::string& path, const OpenOptions& options, const Workers& workers,
    const Checkpoint::Spread& spread = nullptr);

struct Adoption {
  std::vector<int> columns;
  std::vector<std::string> tops;
  std::vector<InitialRows> initials;
  // As in MutableRows::Rearrangement.
  int64_t steps = -1;
  std::vector<int64_t> sightings;
  bool verify = true;
  // Whether to do now what would slow the first look-ups.
  bool warms_up = false;
  // For the values.
  Checkpoint::Spread spread;
};
// Makes the columns what those chains hold. The values are checked first,
// and no row of another column is read.
StatusOr<MutableRows::Mark> Adopt(MutableRows& table, const Adoption& adoption,
                                  const Workers& workers);

}  // namespace ckpt

#endif  // CC_TRAINING_ADOPTING_H_
