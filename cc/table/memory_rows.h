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

// A matrix of numbers that lies in someone else's memory.
class BorrowedRows : public RowSource {
 public:
  BorrowedRows(DataType dtype, const void* data, int64_t rows,
               absl::Span<const int64_t> row_shape)
      : RowSource(dtype, rows, row_shape),
        data_(static_cast<const char*>(data)) {}

  std::optional<RowMap> Map(size_t) const override {
    RowMap map(rows(), row_bytes());
    map.Add(0, data_);
    return map;
  }

 private:
  Status Copy(absl::Span<const int64_t>, void*, const Workers&) const override {
    return absl::InternalError("a matrix always has a map");
  }

  const char* const data_;
};

}  // namespace ckpt

#endif  // CC_TABLE_MEMORY_ROWS_H_
