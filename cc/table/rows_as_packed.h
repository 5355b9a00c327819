#ifndef CC_TABLE_ROWS_AS_PACKED_H_
#define CC_TABLE_ROWS_AS_PACKED_H_

#include "cc/read/row_source.h"
#include "cc/table/key_index.h"

namespace ckpt {

// The vectors that a packed table will give back, as float32: the rows of
// `values` that `index` holds, cast to `dtype` and then quantized to any
// `bits`. Without an index, all are held. The arguments outlive the result.
std::unique_ptr<RowSource> RowsAsPacked(const KeyIndex* index,
                                        const RowSource& values, DataType dtype,
                                        int bits);

}  // namespace ckpt

#endif  // CC_TABLE_ROWS_AS_PACKED_H_
