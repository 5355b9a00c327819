#ifndef CC_TABLE_SHORT_CHAINS_H_
#define CC_TABLE_SHORT_CHAINS_H_

#include "cc/checkpoint/checkpoint.h"
#include "cc/read/row_source.h"
#include "cc/read/tensor_stream.h"

namespace ckpt {

// Streams these rows, in bounded memory. Both must outlive the result.
TensorStream StreamOfRows(std::string name, const RowSource& rows,
                          absl::Span<const int64_t> ids,
                          const Workers& workers);

// The state of a delta that holds none.
TensorStream NoState(int64_t rows);

// Writes what these tensors of a delta show, in the same order, and opens it.
// That is one delta over the root of its chain where one can say the same, and
// otherwise a packed table. `keys` may be empty.
StatusOr<CheckpointPtr> ShortenChain(const CheckpointPtr& top,
                                     std::string_view keys, const Entry& values,
                                     const std::string& prefix,
                                     const Workers& workers);

// The tensor of a packed table, or of the delta of a Keras weight, that has row
// k for id k.
inline const char* NameOfRowsById(const Checkpoint& checkpoint) {
  return checkpoint.FindKey("rows") != nullptr ? "rows" : "values";
}

}  // namespace ckpt

#endif  // CC_TABLE_SHORT_CHAINS_H_
