#include "cc/search/top_k.h"
#include "cc/table/memory_rows.h"
#include "cc/table/vocabulary_keys.h"
#include "cc/tf/search/search_inputs.h"
#include "cc/tf/serving/served_rows.h"
#include "cc/tf/table/table_resource.h"
#include "cc/tf/training/embedding_resource.h"
#include "cc/training/numbered_rows.h"

namespace ckpt {
namespace {

// A row of -1 gives the key -1, or the empty one.
Status OutputKeys(OpKernelContext* ctx, int output, const RowKeys& keys,
                  absl::Span<const int64_t> rows, const Dims& shape) {
  if (ctx->expected_output_dtype(output) != keys.key_dtype())
    return InvalidArgument("the table's keys are ",
                           DtypeName(keys.key_dtype()));
  TF_ASSIGN_OR_RETURN(Tensor * out, AllocateOutput(ctx, output, shape));
  if (out->dtype() != tensorflow::DT_STRING)
    std::fill_n(static_cast<char*>(out->data()), out->TotalBytes(), -1);
  return keys.KeysOf(rows, out->data(), WorkersOf(ctx));
}

Status OutputBest(OpKernelContext* ctx, const RowSource& rows,
                  const RowKeys* keys, bool pads = false) {
  const Tensor& queries = ctx->input(1);
  TF_ASSIGN_OR_RETURN(Search search, SearchOf(ctx, rows, keys));
  search.pads = pads;
  TF_ASSIGN_OR_RETURN(const Dims shape,
                      search.Prepare(rows, DimsOf(queries.shape())));
  TF_ASSIGN_OR_RETURN(Tensor * scores, AllocateOutput(ctx, 0, shape));
  TF_ASSIGN_OR_RETURN(Tensor best, AllocateTensor(tensorflow::DT_INT64, shape));
  const auto run = [&](auto zero) {
    using T = decltype(zero);
    return TopK(rows, search, Flat<T>(queries).data(),
                static_cast<T*>(scores->data()),
                static_cast<int64_t*>(best.data()), WorkersOf(ctx));
  };
  TF_RETURN_IF_ERROR(queries.dtype() == tensorflow::DT_FLOAT ? run(float())
                                                             : run(double()));
  if (keys != nullptr)
    return OutputKeys(ctx, 1, *keys, Flat<int64_t>(best), shape);
  ctx->set_output(1, best);
  return OkStatus();
}

Status TensorTopK(OpKernelContext* ctx) {
  return WithRows(ctx, 0, {}, [&](const RowSource& rows) {
    return OutputBest(ctx, rows, nullptr);
  });
}

Status MatrixTopK(OpKernelContext* ctx) {
  const Tensor& matrix = ctx->input(0);
  if (matrix.dims() != 2) return InvalidArgument("the rows must be a matrix");
  return OutputBest(ctx,
                    BorrowedRows(matrix.dtype(), matrix.data(),
                                 matrix.dim_size(0), {matrix.dim_size(1)}),
                    nullptr);
}

Status TableTopK(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto resource, TableInput(ctx));
  TF_ASSIGN_OR_RETURN(const auto table, resource->Get());
  return OutputBest(ctx, table->values(), table.get());
}

Status VocabularyTopK(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto resource,
                      TableInput(ctx, ctx->num_inputs() - 1));
  TF_ASSIGN_OR_RETURN(const auto tokens, resource->Get());
  TF_ASSIGN_OR_RETURN(const auto first_row, Attr<int64_t>(ctx, "first_row"));
  TF_ASSIGN_OR_RETURN(const auto keys,
                      VocabularyKeys(*tokens, first_row, WorkersOf(ctx)));
  return WithRows(ctx, 0, {}, [&](const RowSource& rows) {
    return OutputBest(ctx, rows, keys.get());
  });
}

Status WithNumberedRows(OpKernelContext* ctx,
                        absl::FunctionRef<Status(const NumberedRows&)> use) {
  TF_ASSIGN_OR_RETURN(const auto table, EmbeddingInput(ctx));
  Shard shard;
  TF_RETURN_IF_ERROR(
      ReadAttrs(ctx, "shard", shard.index, "shards", shard.count));
  TF_ASSIGN_OR_RETURN(MutableRows::Changes changes, table->ListChanges());
  if (changes.columns->is_closed())
    return InvalidArgument("a Keras weight's rows have numbers, and no keys");
  return use(NumberedRows(*table, std::move(changes), shard));
}

Status EmbeddingTopK(OpKernelContext* ctx) {
  return WithNumberedRows(ctx, [&](const NumberedRows& rows) {
    return OutputBest(ctx, rows, &rows, /*pads=*/true);
  });
}

Status EmbeddingKeys(OpKernelContext* ctx) {
  return WithNumberedRows(ctx, [&](const NumberedRows& rows) {
    const std::vector<int64_t> held = rows.HeldRows(0, rows.rows());
    return OutputKeys(ctx, 0, rows, held, {static_cast<int64_t>(held.size())});
  });
}

CKPT_KERNEL("Ckpt>TopK", TensorTopK);
CKPT_KERNEL("Ckpt>MatrixTopK", MatrixTopK);
CKPT_KERNEL("Ckpt>TableTopK", TableTopK);
CKPT_KERNEL("Ckpt>VocabularyTopK", VocabularyTopK);
CKPT_KERNEL("Ckpt>EmbeddingTopK", EmbeddingTopK);
CKPT_KERNEL("Ckpt>EmbeddingKeys", EmbeddingKeys);

}  // namespace
}  // namespace ckpt
