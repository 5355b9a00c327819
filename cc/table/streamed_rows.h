#ifndef CC_TABLE_STREAMED_ROWS_H_
#define CC_TABLE_STREAMED_ROWS_H_

#include <functional>
#include <optional>

#include "cc/table/table.h"

namespace ckpt {

// Rows of numbers that another library decodes, and so can give only in order.
struct StreamedRows {
  // One for each row, if they have keys.
  std::optional<Column> keys;
  DataType dtype;
  int64_t rows;
  Dims row_shape;
  // Visits all the elements, on the calling thread.
  std::function<Status(ChunkVisitor)> scan;
  // Such as `"items.csv", row 7`.
  std::function<std::string(int64_t row)> place;

  // With `in_any_order` they are first copied to scratch files. Otherwise the
  // result can only be scanned, and this object must outlive it.
  StatusOr<std::unique_ptr<RowSource>> Values(
      bool in_any_order, const std::string& spill_directory) const;

  Status CheckKeysAreUtf8() const;
  // For the index that was made of its keys.
  Status CheckNoneRepeats(const KeyIndex& index) const;
};

// Makes text keys int64, if each is an integer just as we would print it.
Status ReadAsIntegers(Column& keys, const std::string& spill_directory);

}  // namespace ckpt

#endif  // CC_TABLE_STREAMED_ROWS_H_
