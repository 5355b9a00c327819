#ifndef CC_IO_REVISION_H_
#define CC_IO_REVISION_H_

#include <cstdint>

namespace ckpt {

// What has happened to a file since it was opened. A read is sound only if the
// revision is equal before and after it, and is known to hold the same bytes.
struct Revision {
  // 0 while nothing can have written to the file, and then odd.
  uint64_t id = 0;
  // Whether its size or time of modification moved. Otherwise only its status
  // did, as after chmod, but also after a write that set the time back.
  bool modified = false;
  bool mapping_lost = false;
  // The same in every process that sees the file in this state, or 0.
  uint64_t stamp = 0;

  bool operator==(const Revision& other) const {
    return id == other.id && mapping_lost == other.mapping_lost;
  }
};

}  // namespace ckpt

#endif  // CC_IO_REVISION_H_
