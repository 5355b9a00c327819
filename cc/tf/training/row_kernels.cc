#include "absl/algorithm/container.h"
#include "cc/table/memory_rows.h"
#include "cc/tf/serving/pool_op.h"
#include "cc/tf/training/embedding_resource.h"

namespace ckpt {
namespace {

StatusOr<Keys> KeysInput(OpKernelContext* ctx, const MutableRows& rows) {
  const Tensor& keys = ctx->input(1);
  if (keys.dtype() != rows.options().key_dtype)
    return InvalidArgument("the embedding's keys are ",
                           DtypeName(rows.options().key_dtype), ", not ",
                           DtypeName(keys.dtype()));
  return Keys{keys.dtype(), keys.data(), keys.NumElements()};
}

Dims ShapeOfRows(OpKernelContext* ctx, int64_t width) {
  Dims shape = DimsOf(ctx->input(1).shape());
  shape.push_back(width);
  return shape;
}

// That of the attribute "column".
StatusOr<std::pair<int, int64_t>> ColumnAndWidth(OpKernelContext* ctx,
                                                 const MutableRows& rows) {
  TF_ASSIGN_OR_RETURN(const int id, Attr<int>(ctx, "column"));
  const auto columns = rows.columns();
  TF_ASSIGN_OR_RETURN(const VectorColumn* column, columns->Find(id));
  return std::pair(id, column->width);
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
  TF_ASSIGN_OR_RETURN(const auto column, ColumnAndWidth(ctx, *rows));
  if (dim != column.second)
    return InvalidArgument("the embedding has ", column.second,
                           " columns, not ", dim);
  TF_ASSIGN_OR_RETURN(Tensor * out,
                      AllocateOutput(ctx, 0, ShapeOfRows(ctx, dim)));
  int64_t unknown = 0;
  TF_RETURN_IF_ERROR(rows->Lookup(column.first, keys,
                                  static_cast<float*>(out->data()),
                                  WorkersOf(ctx), /*lenient=*/false, &unknown));
  if (column.first == kValues) CountLookups(ctx, unknown);
  return OkStatus();
}

Status Admit(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto rows, EmbeddingInput(ctx));
  TF_ASSIGN_OR_RETURN(const Keys keys, KeysInput(ctx, *rows));
  TF_ASSIGN_OR_RETURN(Tensor * out,
                      AllocateOutput(ctx, 0, DimsOf(ctx->input(1).shape())));
  return rows->Admit(keys, static_cast<bool*>(out->data()), WorkersOf(ctx));
}

Status TouchedKeys(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto rows, EmbeddingInput(ctx));
  if (ctx->expected_output_dtype(0) != rows->options().key_dtype)
    return InvalidArgument("the embedding's keys are ",
                           DtypeName(rows->options().key_dtype));
  return rows->VisitTouchedKeys([&](const Keys& keys) -> Status {
    TF_ASSIGN_OR_RETURN(Tensor * out, AllocateOutput(ctx, 0, Dims{keys.size}));
    if (keys.dtype != tensorflow::DT_STRING) {
      std::copy_n(static_cast<const char*>(keys.data), out->TotalBytes(),
                  static_cast<char*>(out->data()));
      return OkStatus();
    }
    for (int64_t i = 0; i < keys.size; ++i)
      AssignText(out->flat<tstring>()(i), keys.Text(i));
    return OkStatus();
  });
}

Status PoolVectors(OpKernelContext* ctx) {
  if (ctx->input(0).dims() != 2)
    return InvalidArgument("the vectors must be a matrix");
  TF_ASSIGN_OR_RETURN(const BagInputs inputs, BagInputs::Of(ctx));
  const int64_t padding[] = {-1};
  Bags bags = inputs.bags(Flat<int64_t>(ctx->input(1)));
  bags.skipped = padding;
  const Tensor& matrix = ctx->input(0);
  return OutputPooled(ctx,
                      BorrowedRows(matrix.dtype(), matrix.data(),
                                   matrix.dim_size(0), {matrix.dim_size(1)}),
                      inputs, bags);
}

Status TakeStep(OpKernelContext* ctx, MutableRows* rows,
                const Optimizer& optimizer, int64_t iterations) {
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
        ctx, picks.empty() ? ShapeOfRows(ctx, dim) : Dims{count, dim}));
  return rows->Apply(optimizer, keys,
                     {Flat<float>(ctx->input(2)).data(), count,
                      picks.empty() ? nullptr : picks.data(),
                      shares.empty() ? nullptr : shares.data()},
                     *learning_rate,
                     iterations < 0 ? rows->counts().steps : iterations,
                     WorkersOf(ctx));
}

Status Step(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto rows, EmbeddingInput(ctx));
  TF_ASSIGN_OR_RETURN(const int64_t* iterations, ScalarInput<int64_t>(ctx, 6));
  TF_ASSIGN_OR_RETURN(Optimizer optimizer, OptimizerOf(ctx));
  std::vector<int> slots;
  TF_RETURN_IF_ERROR(ReadAttrs(ctx, "weight_decay", optimizer.weight_decay,
                               "lazy", optimizer.lazy, "slots", slots));
  if (slots.size() > optimizer.slots.size())
    return InvalidArgument("no rule has ", slots.size(), " slots");
  absl::c_copy(slots, optimizer.slots.begin());
  return TakeStep(ctx, rows.get(), optimizer, *iterations);
}

Status Apply(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto open, OpenedInput(ctx));
  return TakeStep(ctx, open->rows.get(), open->optimizer, -1);
}

Status WrapIds(OpKernelContext* ctx) {
  const Tensor& given = ctx->input(1);
  if (given.dtype() == tensorflow::DT_INT64 &&
      absl::c_all_of(Flat<int64_t>(given),
                     [](int64_t id) { return id >= 0; })) {
    ctx->set_output(0, given);
    return OkStatus();
  }
  TF_ASSIGN_OR_RETURN(const StoredTensor stored, TensorInput(ctx));
  TF_RETURN_IF_ERROR(CheckHasRows(*stored.entry));
  TF_ASSIGN_OR_RETURN(Tensor * out,
                      AllocateOutput(ctx, 0, DimsOf(given.shape())));
  const auto wrap = [&, rows = stored.entry->shape[0]](auto ids) {
    absl::c_transform(ids, static_cast<int64_t*>(out->data()), [&](int64_t id) {
      return id < 0 && id >= -rows ? id + rows : id;
    });
  };
  given.dtype() == tensorflow::DT_INT32 ? wrap(Flat<int32_t>(given))
                                        : wrap(Flat<int64_t>(given));
  return OkStatus();
}

Status Track(OpKernelContext* ctx) {
  ctx->set_output(0, ctx->input(0));
  return OkStatus();
}

// The executor runs a cheap kernel on the thread that it has.
template <Status (*Run)(OpKernelContext*)>
class CheapKernel : public Kernel<Run> {
 public:
  using Kernel<Run>::Kernel;
  bool IsExpensive() override { return false; }
};

Status Assign(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto rows, EmbeddingInput(ctx));
  TF_ASSIGN_OR_RETURN(const Keys keys, KeysInput(ctx, *rows));
  TF_ASSIGN_OR_RETURN(const auto column, ColumnAndWidth(ctx, *rows));
  TF_RETURN_IF_ERROR(CheckRowsInput(ctx, ShapeOfRows(ctx, column.second)));
  bool ends, within;
  TF_RETURN_IF_ERROR(
      ReadAttrs(ctx, "counts_as_step", ends, "within_step", within));
  using Part = MutableRows::StepPart;
  return rows->Assign(column.first, keys, Flat<float>(ctx->input(2)).data(),
                      WorkersOf(ctx),
                      ends     ? Part::kEnd
                      : within ? Part::kWithin
                               : Part::kNone);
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
CKPT_KERNEL("Ckpt>EmbeddingTouchedKeys", TouchedKeys);
CKPT_KERNEL("Ckpt>PoolVectors", PoolVectors);
REGISTER_KERNEL_BUILDER(Name("Ckpt>Track").Device(tensorflow::DEVICE_CPU),
                        CheapKernel<Track>);
REGISTER_KERNEL_BUILDER(Name("Ckpt>WrapIds").Device(tensorflow::DEVICE_CPU),
                        CheapKernel<WrapIds>);
CKPT_KERNEL("Ckpt>EmbeddingStep", Step);
CKPT_KERNEL("Ckpt>EmbeddingApply", Apply);
CKPT_KERNEL("Ckpt>EmbeddingAssign", Assign);
CKPT_KERNEL("Ckpt>EmbeddingAdmit", Admit);
CKPT_KERNEL("Ckpt>EmbeddingRemove", Remove);
CKPT_KERNEL("Ckpt>EmbeddingCounts", CountRows);

}  // namespace
}  // namespace ckpt
