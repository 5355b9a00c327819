#ifndef CC_READ_ROW_SOURCE_H_
#define CC_READ_ROW_SOURCE_H_

#include <cstdint>
#include <optional>

#include "cc/read/overlay.h"
#include "cc/read/row_map.h"
#include "cc/read/scan.h"

namespace ckpt {

// Rows of one type and shape, addressed by number: the one place that knows
// where row i's bytes are. Immutable and thread-safe.
class RowSource {
 public:
  virtual ~RowSource() = default;

  DataType dtype() const { return dtype_; }
  int64_t rows() const { return rows_; }
  const Dims& row_shape() const { return row_shape_; }
  // Elements in a row.
  int64_t width() const { return NumElements(row_shape_); }
  int64_t row_bytes() const { return width() * ElementSize(dtype_); }

  // Whether each row has at least one number, and none is complex.
  bool has_real_vectors() const;

  // The rows in place, where that is the cheapest way to visit `count` of them.
  // There must be at least one element.
  virtual std::optional<RowMap> Map(size_t /*count*/) const {
    return std::nullopt;
  }

  // Copies row ids[i] to row i of `out`. An id that is not a row leaves its row
  // of `out` as it is.
  Status Gather(absl::Span<const int64_t> ids, void* out,
                const Workers& workers) const;

  // Copies the rows from `begin` to before `end`.
  virtual Status ReadRows(int64_t begin, int64_t end, void* out,
                          const Workers& workers) const;

  // Visits the elements of all the rows in order, in bounded memory.
  virtual Status Scan(const Workers& workers, ChunkVisitor visit) const;

  virtual int64_t memory_bytes() const { return 0; }
  // The tensor that the rows stay on disk as, if they do.
  virtual const Entry* stored() const { return nullptr; }
  // How the rows lie on a stored matrix, or null. Valid while this object is.
  virtual std::shared_ptr<const Overlay> overlay() const {
    return stored() != nullptr ? OverlayOf(*stored()) : nullptr;
  }
  // Whether row r is the scalar r.
  virtual bool is_row_numbers() const { return false; }

 protected:
  RowSource(DataType dtype, int64_t rows, absl::Span<const int64_t> row_shape)
      : dtype_(dtype),
        rows_(rows),
        row_shape_(row_shape.begin(), row_shape.end()) {}

  // Gather, for when there is no map.
  virtual Status Copy(absl::Span<const int64_t> ids, void* out,
                      const Workers& workers) const = 0;

 private:
  const DataType dtype_;
  const int64_t rows_;
  const Dims row_shape_;
};

// The same numbers, cast to `dtype`. `rows` must outlive the result.
std::unique_ptr<RowSource> CastRows(const RowSource& rows, DataType dtype);

}  // namespace ckpt

#endif  // CC_READ_ROW_SOURCE_H_
