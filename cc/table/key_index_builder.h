#ifndef CC_TABLE_KEY_INDEX_BUILDER_H_
#define CC_TABLE_KEY_INDEX_BUILDER_H_

#include <string>

#include "cc/table/key_index.h"

namespace ckpt {

// A seed that differs between processes, so that no input is slow in all of
// them.
uint64_t ProcessSeed();

struct IndexOptions {
  // Which of several rows with equal keys goes in: the last, or the first.
  bool keep_last = false;
  uint64_t seed = ProcessSeed();
  // If set, the index is built so many slots at a time, and spills there. It
  // is then good for one WritePacked, which uses it up.
  std::string spill_directory;
  int64_t window_slots = 36 << 20;
};

// Keys are strings, int32 or int64. Rows whose key is in `ignored` stay out.
StatusOr<KeyIndex> BuildKeyIndex(Column keys, const Column& ignored,
                                 const IndexOptions& options,
                                 const Workers& workers);

}  // namespace ckpt

#endif  // CC_TABLE_KEY_INDEX_BUILDER_H_
