// Writes the chains that adopting.h describes.
#ifndef CC_TRAINING_PUBLISHING_H_
#define CC_TRAINING_PUBLISHING_H_

#include "cc/search/search.h"
#include "cc/training/mutable_rows.h"

namespace ckpt {

struct Publishing {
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

}  // namespace ckpt

#endif  // CC_TRAINING_PUBLISHING_H_
