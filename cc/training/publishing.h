// The columns of a table in the versions of a model. Each is a chain of its
// own: a packed table or a delta, under deltas of what changed. In an open
// table, the first has the keys, and the others have the same rows in order.
#ifndef CC_TRAINING_PUBLISHING_H_
#define CC_TRAINING_PUBLISHING_H_

#include "cc/search/search.h"
#include "cc/training/mutable_rows.h"

namespace ckpt {

struct Publishing {
  // One of a closed table, or an open one's values and then its others.
  std::vector<int> columns;
  // Starts the names of the new files, which lie beside the earlier ones.
  std::string prefix;
  // The tops of the chains at the mark, or nothing to write all rows.
  std::vector<std::string> earlier;
  MutableRows::Mark mark;
  // Those of the values.
  DataType dtype = tensorflow::DT_FLOAT;
  std::optional<Metric> index;
};

struct Published {
  // One for each column. It is the earlier one if nothing has changed.
  std::vector<CheckpointPtr> tops;
  // What keys read as that a top lacks.
  std::vector<InitialRows> initials;
  MutableRows::Mark mark;
  int64_t changed_rows = 0, rows, steps;
  std::vector<int64_t> sightings;
};

// Writes what has changed, and merges a chain that has grown long or large.
// Files may be left that no top needs.
StatusOr<Published> Publish(MutableRows& table, const Publishing& request,
                            const Workers& workers);

// The way back.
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
};
// The values are checked first, and no row of another column is read.
StatusOr<MutableRows::Mark> Adopt(MutableRows& table, const Adoption& adoption,
                                  const Workers& workers);

}  // namespace ckpt

#endif  // CC_TRAINING_PUBLISHING_H_
