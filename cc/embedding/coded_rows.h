#ifndef CC_EMBEDDING_CODED_ROWS_H_
#define CC_EMBEDDING_CODED_ROWS_H_

#include <memory>

#include "cc/embedding/simd/vector_kernels.h"
#include "cc/read/row_source.h"
#include "tensorflow/core/framework/types.h"

namespace ckpt {

// Whether the vector kernels read such rows as they are stored.
inline bool HasVectorKernels(DataType dtype) {
  return dtype == tensorflow::DT_FLOAT || dtype == tensorflow::DT_HALF ||
         dtype == tensorflow::DT_BFLOAT16;
}

// For messages.
inline std::string NameOf(const RowSource& rows) {
  return rows.stored() != nullptr ? Describe(*rows.stored()) : "the table";
}

// A source's rows as a kernel reads them. To compute in float, they are its own
// bytes, quantized ones included. To compute in double, they are cast.
class CodedRows {
 public:
  // `rows` holds numbers, and outlives this object.
  CodedRows(const RowSource& rows, bool in_double);

  const RowSource& bytes() const { return converted_ ? *converted_ : rows_; }
  RowCoding coding() const { return coding_; }
  std::string name() const { return NameOf(rows_); }
  // Real numbers in a row. A complex one counts as two.
  int64_t width() const {
    return rows_.width() * (1 + tensorflow::DataTypeIsComplex(rows_.dtype()));
  }

 private:
  const RowSource& rows_;
  std::unique_ptr<RowSource> converted_;
  RowCoding coding_ = RowCoding::kFloat32;
};

}  // namespace ckpt

#endif  // CC_EMBEDDING_CODED_ROWS_H_
