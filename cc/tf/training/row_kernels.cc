#include "cc/tf/serving/pool_op.h"
#include "cc/tf/training/embedding_resource.h"

namespace ckpt {
namespace {

class MatrixRows : public RowSource {
 public:
  explicit MatrixRows(const Tensor& matrix)
      : RowSource(matrix.dtype(), matrix.dim_size(0), {matrix.dim_size(1)}),
        matrix_(matrix) {}

  std::optional<RowMap> Map(size_t) const override {
    RowMap map(rows(), row_bytes());
    map.Add(0, static_cast<const char*>(matrix_.data()));
    return map;
  }

 private:
  Status Copy(absl::Span<const int64_t>, void*, const Workers&) const override {
    return absl::InternalError("a matrix always has a map");
  }

  const Tensor& matrix_;
};

StatusOr<Keys> KeysInput(OpKernelContext* ctx, const MutableRows& rows) {
  const Tensor& keys = ctx->input(1);
  if (keys.dtype() != rows.options().key_dtype)
    return InvalidArgument("the embedding's keys are ",
                           DtypeName(rows.options().key_dtype), ", not ",
                           DtypeName(keys.dtype()));
  return Keys{keys.dtype(), keys.data(), keys.NumElements()};
}

Dims ShapeOfRows(OpKernelContext* ctx, const MutableRows& rows) {
  Dims shape = DimsOf(ctx->input(1).shape());
  shape.push_back(rows.options().dim);
  return shape;
}

// Input 2 must have this shape.
Status CheckRowsInput(OpKernelContext* ctx, const Dims& expected) {
  if (DimsOf(ctx->input(2).shape()) == expected) return OkStatus();
  return InvalidArgument("keys of shape ", ctx->input(1).shape().DebugString(),
                         " need rows of shape ", ShapeText(expected), ", not ",
                         ctx->input(2).shape().DebugString());
}

Status Lookup(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto rows, EmbeddingInput(ctx));
  TF_ASSIGN_OR_RETURN(const Keys keys, KeysInput(ctx, *rows));
  TF_ASSIGN_OR_RETURN(const auto dim, Attr<int64_t>(ctx, "dim"));
  if (dim != rows->options().dim)
    return InvalidArgument("the embedding has ", rows->options().dim,
                           " columns, not ", dim);
  TF_ASSIGN_OR_RETURN(Tensor * out,
                      AllocateOutput(ctx, 0, ShapeOfRows(ctx, *rows)));
  return rows->Lookup(keys, static_cast<float*>(out->data()), WorkersOf(ctx));
}

Status PoolVectors(OpKernelContext* ctx) {
  if (ctx->input(0).dims() != 2)
    return InvalidArgument("the vectors must be a matrix");
  TF_ASSIGN_OR_RETURN(const BagInputs inputs, BagInputs::Of(ctx));
  const int64_t padding[] = {-1};
  Bags bags = inputs.bags(Flat<int64_t>(ctx->input(1)));
  bags.skipped = padding;
  return OutputPooled(ctx, MatrixRows(ctx->input(0)), inputs, bags);
}

Status Apply(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto rows, EmbeddingInput(ctx));
  TF_ASSIGN_OR_RETURN(const Keys keys, KeysInput(ctx, *rows));
  TF_ASSIGN_OR_RETURN(const float* learning_rate, ScalarInput<float>(ctx, 5));
  const auto picks = Flat<int64_t>(ctx->input(3));
  const auto shares = Flat<float>(ctx->input(4));
  for (const int64_t size : {picks.size(), shares.size()}) {
    if (size != 0 && size != keys.size)
      return InvalidArgument("there are ", keys.size, " keys, but ", size,
                             " picks or shares");
  }
  const int64_t dim = rows->options().dim,
                count = ctx->input(2).NumElements() / dim;
  if (keys.size > 0 || count == 0)
    TF_RETURN_IF_ERROR(CheckRowsInput(
        ctx, picks.empty() ? ShapeOfRows(ctx, *rows) : Dims{count, dim}));
  return rows->Apply(keys,
                     {Flat<float>(ctx->input(2)).data(), count,
                      picks.empty() ? nullptr : picks.data(),
                      shares.empty() ? nullptr : shares.data()},
                     *learning_rate, WorkersOf(ctx));
}

Status Assign(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto rows, EmbeddingInput(ctx));
  TF_ASSIGN_OR_RETURN(const Keys keys, KeysInput(ctx, *rows));
  TF_RETURN_IF_ERROR(CheckRowsInput(ctx, ShapeOfRows(ctx, *rows)));
  return rows->Assign(keys, Flat<float>(ctx->input(2)).data(), WorkersOf(ctx));
}

Status Remove(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto rows, EmbeddingInput(ctx));
  TF_ASSIGN_OR_RETURN(const Keys keys, KeysInput(ctx, *rows));
  return rows->Remove(keys, WorkersOf(ctx));
}

Status CountRows(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto rows, EmbeddingInput(ctx));
  const MutableRows::Counts counts = rows->counts();
  int output = 0;
  for (const int64_t count :
       {counts.base, counts.added, counts.steps, counts.version})
    ctx->set_output(output++, Tensor(count));
  return OkStatus();
}

CKPT_KERNEL("Ckpt>EmbeddingLookup", Lookup);
CKPT_KERNEL("Ckpt>PoolVectors", PoolVectors);
CKPT_KERNEL("Ckpt>EmbeddingApply", Apply);
CKPT_KERNEL("Ckpt>EmbeddingAssign", Assign);
CKPT_KERNEL("Ckpt>EmbeddingRemove", Remove);
CKPT_KERNEL("Ckpt>EmbeddingCounts", CountRows);

}  // namespace
}  // namespace ckpt
