#ifndef CC_FORMATS_TENSORFLOW_SORTED_TABLE_H_
#define CC_FORMATS_TENSORFLOW_SORTED_TABLE_H_

// Reads the LevelDB-style table that holds a V2 index or a whole V1 file.
// TensorFlow's own reader allocates from stored lengths without checking them.
//
//   file:   block... index-block footer
//   block:  entry... u32-restart... u32-restart-count | u8-compression u32-crc
//   entry:  varints (shared, suffix length, value length), suffix, value
//   footer: two (offset, size) varint pairs, padding to 40 bytes, u64-magic

#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "cc/io/file.h"
#include "cc/io/ranges.h"

namespace ckpt {

struct TableBlock {
  // No key of the block is greater, and every key of later blocks is.
  std::string last_key;
  ByteRange range;
};

bool HasTableMagic(const File& file);

// The data blocks, in order. They lie within the file and do not overlap.
StatusOr<std::vector<TableBlock>> ListBlocks(const File& file);

// Verifies a block, and calls visit(key, value) for each entry. Both are valid
// during the call.
Status VisitBlock(
    const File& file, ByteRange block,
    absl::FunctionRef<Status(std::string_view, std::string_view)> visit);

// Snappy's best case, which bounds what a block can expand to.
inline constexpr uint64_t kMaxExpansion = 22;

}  // namespace ckpt

#endif  // CC_FORMATS_TENSORFLOW_SORTED_TABLE_H_
