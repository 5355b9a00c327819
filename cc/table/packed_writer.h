#ifndef CC_TABLE_PACKED_WRITER_H_
#define CC_TABLE_PACKED_WRITER_H_

#include <optional>
#include <string>
#include <vector>

#include "cc/read/tensor_stream.h"
#include "cc/table/table.h"

namespace ckpt {

struct PackOptions {
  // A type to cast the values to.
  std::optional<DataType> dtype;
  // 8 or 4 to quantize them. With neither, quantized values stay as they are.
  int bits = 0;
  Progress progress;
};

// Streams `values` into a packed table, with the rows that `index` holds and
// their keys, or without one all rows. Returns a warning if a cast ruins
// values. An index that spills is used up, even after an error.
StatusOr<std::vector<std::string>> WritePacked(std::string_view prefix,
                                               const KeyIndex* index,
                                               const RowSource& values,
                                               const PackOptions& options,
                                               const Workers& workers);

// Row r is the row of `matrix` that `ids` gives for r, plus `first_row`. Both
// must outlive the result. Fails if some id is not a row.
StatusOr<std::unique_ptr<RowSource>> RowsAt(const RowSource& ids,
                                            int64_t first_row,
                                            const RowSource& matrix,
                                            const Workers& workers);

}  // namespace ckpt

#endif  // CC_TABLE_PACKED_WRITER_H_
