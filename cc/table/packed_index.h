#ifndef CC_TABLE_PACKED_INDEX_H_
#define CC_TABLE_PACKED_INDEX_H_

#include <map>

#include "cc/checkpoint/checkpoint.h"
#include "cc/table/key_index.h"

namespace ckpt {

// The stored index of a packed table that has keys, or of a delta. A mapped
// file opens in constant time. From any other, the index is first copied to a
// scratch file.
StatusOr<KeyIndex> OpenPackedIndex(const CheckpointPtr& checkpoint,
                                   const Workers& workers);

// The index of a vector of distinct keys, or with no name that of `rows`
// numbers. It is built in memory unless it is stored.
StatusOr<KeyIndex> OpenKeyIndex(const CheckpointPtr& checkpoint,
                                std::string_view keys, int64_t rows,
                                const Workers& workers);

// Checkpoint::VerifyParts, and then that a stored index finds each of its keys.
StatusOr<std::map<std::string, Status>> VerifyPartsAndIndex(
    const CheckpointPtr& checkpoint, const Workers& workers);

// Checkpoint::Verify, and that too.
Status VerifyWithIndex(const CheckpointPtr& checkpoint, const Workers& workers);

}  // namespace ckpt

#endif  // CC_TABLE_PACKED_INDEX_H_
