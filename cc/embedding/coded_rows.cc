#include "cc/embedding/coded_rows.h"

#include "cc/read/stored_rows.h"

namespace ckpt {

CodedRows::CodedRows(const RowSource& rows, bool in_double) : rows_(rows) {
  using namespace tensorflow;
  const DataType wanted = !in_double                        ? DT_FLOAT
                          : DataTypeIsComplex(rows.dtype()) ? DT_COMPLEX128
                                                            : DT_DOUBLE;
  if (const Entry* entry = rows.stored(); !in_double && entry != nullptr &&
                                          entry->codes != nullptr &&
                                          !entry->elsewhere) {
    converted_ = std::make_unique<StoredRows>(*entry->codes);
    coding_ = entry->quantized_bits == 8 ? RowCoding::kInt8 : RowCoding::kInt4;
  } else if (!in_double &&
             (rows.dtype() == DT_HALF || rows.dtype() == DT_BFLOAT16)) {
    coding_ =
        rows.dtype() == DT_HALF ? RowCoding::kFloat16 : RowCoding::kBfloat16;
  } else if (rows.dtype() != wanted) {
    converted_ = CastRows(rows, wanted);
  }
}

}  // namespace ckpt
