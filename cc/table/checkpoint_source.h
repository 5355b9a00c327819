#ifndef CC_TABLE_CHECKPOINT_SOURCE_H_
#define CC_TABLE_CHECKPOINT_SOURCE_H_

#include <optional>
#include <string_view>

#include "cc/checkpoint/checkpoint.h"
#include "cc/table/table.h"

namespace ckpt {

struct KeyReading {
  // Whether a packed table's own index may stand for its keys.
  bool takes_index = true;
  std::string spill_directory;
};

// Streams the keys, and scalar values, into memory. Vector values stay in the
// checkpoint. Without `values`, a key's value is its row number. A packed table
// is not read at all.
StatusOr<TableRows> ReadCheckpointRows(const CheckpointPtr& checkpoint,
                                       std::string_view keys,
                                       std::optional<std::string_view> values,
                                       const Workers& workers,
                                       const KeyReading& reading = {});

// Drops the first `skip_rows` keys and the `ignored` ones, and numbers the rest
// from 0, as a list would. With `invert` the numbers become the keys.
Status NumberAsVocabulary(TableRows& rows, const Column& ignored,
                          int64_t skip_rows, bool invert);

}  // namespace ckpt

#endif  // CC_TABLE_CHECKPOINT_SOURCE_H_
