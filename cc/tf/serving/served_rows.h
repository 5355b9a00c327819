#ifndef CC_TF_SERVING_SERVED_ROWS_H_
#define CC_TF_SERVING_SERVED_ROWS_H_

#include "cc/embedding/coded_rows.h"
#include "cc/read/stored_rows.h"
#include "cc/tf/common/shape_functions.h"
#include "cc/tf/tensor/tensor_resource.h"

namespace ckpt {

// Runs `use` on the rows of a tensor's handle, as the type that it serves. Only
// those of `ids` need be stored, if there are any.
inline Status WithRows(OpKernelContext* ctx, int input,
                       absl::Span<const int64_t> ids,
                       absl::FunctionRef<Status(const RowSource&)> use) {
  TF_ASSIGN_OR_RETURN(const StoredTensor stored, TensorInput(ctx, input));
  TF_RETURN_IF_ERROR(CheckRowsStored(*stored.entry, ids));
  const StoredRows rows(*stored.entry);
  const bool exact =
      stored.dtype == rows.dtype() ||
      (stored.dtype == tensorflow::DT_FLOAT && HasVectorKernels(rows.dtype()));
  return exact ? use(rows) : use(*CastRows(rows, stored.dtype));
}

// That of a row of the tensor that is input 0.
inline Status RowShape(InferenceContext* c, ShapeHandle* row) {
  TF_RETURN_IF_ERROR(c->WithRankAtLeast(HandleShape(c), 1, row));
  return c->Subshape(*row, 1, row);
}

}  // namespace ckpt

#endif  // CC_TF_SERVING_SERVED_ROWS_H_
