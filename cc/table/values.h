#ifndef CC_TABLE_VALUES_H_
#define CC_TABLE_VALUES_H_

#include <cstdint>
#include <memory>

#include "cc/checkpoint/checkpoint.h"
#include "cc/read/scan.h"
#include "cc/table/column.h"

namespace ckpt {

// A table's values, addressed by row. Immutable and thread-safe.
class Values {
 public:
  // Row r has the int64 value first + r, which takes no memory.
  static std::unique_ptr<Values> RowNumbers(int64_t first);
  static std::unique_ptr<Values> InMemory(Column column, Dims shape);
  // The rows of `entry`, which stay in the checkpoint.
  static std::unique_ptr<Values> OnDisk(CheckpointPtr checkpoint,
                                        const Entry& entry);

  virtual ~Values() = default;

  DataType dtype() const { return dtype_; }
  // Of one value.
  const Dims& shape() const { return shape_; }
  int64_t width() const { return NumElements(shape_); }

  // Copies row rows[i] to row i of `out`, leaving it alone for a negative row.
  virtual Status Copy(absl::Span<const int64_t> rows, void* out,
                      const Workers& workers) const = 0;

  // Visits the elements of the first `rows` rows, which must be all of them.
  virtual Status Scan(int64_t rows, const Workers& workers,
                      ChunkVisitor visit) const;

  virtual int64_t memory_bytes() const { return 0; }
  virtual bool on_disk() const { return false; }

 protected:
  Values(DataType dtype, absl::Span<const int64_t> shape)
      : dtype_(dtype), shape_(shape.begin(), shape.end()) {}

 private:
  const DataType dtype_;
  const Dims shape_;
};

}  // namespace ckpt

#endif  // CC_TABLE_VALUES_H_
