#ifndef CC_TABLE_MEMORY_ROWS_H_
#define CC_TABLE_MEMORY_ROWS_H_

#include <cstdint>
#include <memory>

#include "cc/read/row_source.h"
#include "cc/table/column.h"

namespace ckpt {

// Row r is the int64 scalar first + r, which takes no memory.
std::unique_ptr<RowSource> RowNumbers(int64_t rows, int64_t first = 0);

// `column` holds the elements of all the rows.
std::unique_ptr<RowSource> ColumnRows(Column column, int64_t rows,
                                      const Dims& row_shape = {});

}  // namespace ckpt

#endif  // CC_TABLE_MEMORY_ROWS_H_
