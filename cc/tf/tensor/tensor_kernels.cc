#include "cc/base/cast.h"
#include "cc/formats/tensorflow/v2_writer.h"
#include "cc/read/stored_rows.h"
#include "cc/read/subscript.h"
#include "cc/table/packed_writer.h"
#include "cc/tf/common/handles.h"
#include "cc/tf/common/read_tensor.h"
#include "cc/tf/tensor/tensor_resource.h"

namespace ckpt {
namespace {

StatusOr<RefCountPtr<TensorResource>> NewTensor(OpKernelContext* ctx) {
  DataType dtype;
  tensorflow::PartialTensorShape shape;
  TF_RETURN_IF_ERROR(ReadAttrs(ctx, "dtype", dtype, "shape", shape));
  return RefCountPtr<TensorResource>(new TensorResource(dtype, shape));
}

Status BindToInputs(OpKernelContext* ctx, TensorResource& tensor,
                    int reader_input, bool interleave = false) {
  TF_ASSIGN_OR_RETURN(auto reader,
                      ResourceInput<ReaderResource>(ctx, reader_input));
  TF_ASSIGN_OR_RETURN(const std::string_view name,
                      StringInput(ctx, reader_input + 1));
  return tensor.Bind(std::move(reader), name, interleave);
}

Status MakeTensor(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(auto tensor, NewTensor(ctx));
  TF_ASSIGN_OR_RETURN(const auto strategy,
                      Attr<std::string>(ctx, "partition_strategy"));
  TF_RETURN_IF_ERROR(BindToInputs(ctx, *tensor, 0, strategy == "mod"));
  return OutputOwningHandle(ctx, std::move(tensor));
}

Status MakeUnboundTensor(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto name, Attr<std::string>(ctx, "shared_name"));
  return OutputSharedHandle<TensorResource>(ctx, name,
                                            [&] { return NewTensor(ctx); })
      .status();
}

Status BindTensor(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto tensor, ResourceInput<TensorResource>(ctx, 0));
  return BindToInputs(ctx, *tensor, 1);
}

Status TensorShapeOf(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const StoredTensor stored, TensorInput(ctx));
  ctx->set_output(0, VectorTensor<int64_t>(stored.entry->shape));
  return OkStatus();
}

// The values pass through the handle's type, as they do when it is saved.
Status OutputRead(OpKernelContext* ctx, const StoredTensor& stored,
                  const Dims& shape,
                  absl::FunctionRef<Status(void*, const Workers&)> read) {
  const Workers workers = WorkersOf(ctx);
  const DataType dtype = ctx->expected_output_dtype(0);
  TF_RETURN_IF_ERROR(CheckCastable(*stored.entry, dtype));
  TF_ASSIGN_OR_RETURN(Tensor served,
                      ReadAs(*stored.entry, stored.dtype, shape, workers,
                             [&](void* out) { return read(out, workers); }));
  if (dtype == stored.dtype) {
    ctx->set_output(0, std::move(served));
    return OkStatus();
  }
  TF_ASSIGN_OR_RETURN(Tensor * result, AllocateOutput(ctx, 0, shape));
  return Cast(stored.dtype, served.data(), dtype, result->data(),
              served.NumElements(), workers);
}

Status CheckTracedShape(OpKernelContext* ctx, const Entry& entry,
                        const Dims& shape, std::string_view kinds = "",
                        absl::Span<const int64_t> bounds = {}) {
  TF_ASSIGN_OR_RETURN(const auto rows, Attr<int64_t>(ctx, "traced_rows"));
  if (rows < 0 || entry.shape.empty() || rows == entry.shape[0])
    return OkStatus();
  Dims traced = entry.shape;
  traced[0] = rows;
  if (const auto before = ResolveSubscript(traced, kinds, &bounds);
      before.ok() && before->shape == shape)
    return OkStatus();
  return FailedPrecondition(Describe(entry), " was reloaded with ",
                            entry.shape[0],
                            " rows, but the shape of this read was traced for ",
                            rows, "; trace the function again");
}

Status Read(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const StoredTensor stored, TensorInput(ctx));
  TF_RETURN_IF_ERROR(stored.entry->error);
  TF_RETURN_IF_ERROR(CheckTracedShape(ctx, *stored.entry, stored.entry->shape));
  return OutputRead(ctx, stored, stored.entry->shape,
                    [&](void* out, const Workers& workers) {
                      return ReadWhole(*stored.entry, out, workers);
                    });
}

Status Slice(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const StoredTensor stored, TensorInput(ctx));
  const Entry& entry = *stored.entry;
  TF_ASSIGN_OR_RETURN(const auto kinds, Attr<std::string>(ctx, "kinds"));
  TF_ASSIGN_OR_RETURN(
      const Subscript subscript,
      ResolveSubscript(entry, kinds, Flat<int64_t>(ctx->input(1))));
  TF_RETURN_IF_ERROR(CheckTracedShape(ctx, entry, subscript.shape, kinds,
                                      Flat<int64_t>(ctx->input(1))));
  return OutputRead(
      ctx, stored, subscript.shape, [&](void* out, const Workers& workers) {
        return ReadSlice(entry, subscript.selection, out, workers);
      });
}

Status GatherRows(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const StoredTensor stored, TensorInput(ctx));
  const Entry& entry = *stored.entry;
  const bool has_fallback = ctx->num_inputs() > 2;
  if (has_fallback && (ctx->num_inputs() > 3 ||
                       ctx->input_dtype(2) != ctx->expected_output_dtype(0)))
    return InvalidArgument("gather takes one default, of the result's dtype");

  const Tensor& given = ctx->input(1);
  std::vector<int64_t> widened;
  if (given.dtype() == tensorflow::DT_INT32)
    widened.assign(Flat<int32_t>(given).begin(), Flat<int32_t>(given).end());
  const absl::Span<const int64_t> ids =
      given.dtype() == tensorflow::DT_INT32 ? widened : Flat<int64_t>(given);
  TF_RETURN_IF_ERROR(CheckRowsStored(entry, ids));
  Dims shape = DimsOf(given.shape());
  shape.insert(shape.end(), entry.shape.begin() + 1, entry.shape.end());
  const StoredRows rows(entry);
  if (!has_fallback) TF_RETURN_IF_ERROR(rows.CheckIds(ids));
  TF_RETURN_IF_ERROR(
      OutputRead(ctx, stored, shape, [&](void* out, const Workers& workers) {
        return rows.Gather(ids, out, workers);
      }));
  CountLookups(ctx);
  if (!has_fallback) return OkStatus();

  const Tensor &fallback = ctx->input(2), &result = *ctx->mutable_output(0);
  TF_RETURN_IF_ERROR(About(entry, CheckFallback(fallback, result.shape())));
  const int64_t width = rows.width();
  for (size_t i = 0; i < ids.size(); ++i) {
    if (!IsRow(ids[i], rows.rows()))
      FillRepeating(result.dtype(), fallback.data(), fallback.NumElements(),
                    result.data(), i * width, width);
  }
  return OkStatus();
}

Status PrefetchRows(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const StoredTensor stored, TensorInput(ctx));
  if (ctx->num_inputs() == 1) return Prefetch(*stored.entry);
  TF_RETURN_IF_ERROR(CheckHasRows(*stored.entry));
  for (int input = 1; input < ctx->num_inputs(); ++input)
    TF_RETURN_IF_ERROR(
        StoredRows(*stored.entry).Prefetch(Flat<int64_t>(ctx->input(input))));
  return OkStatus();
}

Status VerifyTensor(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const StoredTensor stored, TensorInput(ctx));
  return Verify(*stored.entry, WorkersOf(ctx));
}

Status SaveTensor(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const StoredTensor stored, TensorInput(ctx));
  TF_ASSIGN_OR_RETURN(const std::string_view prefix, StringInput(ctx, 1));
  TF_ASSIGN_OR_RETURN(const auto dtype, Attr<DataType>(ctx, "dtype"));
  TF_ASSIGN_OR_RETURN(const auto name, Attr<std::string>(ctx, "tensor_name"));
  if ((stored.entry->codes != nullptr || stored.entry->indexed != nullptr) &&
      dtype == stored.entry->dtype && name == "values")
    return WritePacked(prefix, nullptr, StoredRows(*stored.entry), {},
                       WorkersOf(ctx))
        .status();
  TF_ASSIGN_OR_RETURN(const TensorStream stream,
                      StreamOf(*stored.entry, name, dtype, WorkersOf(ctx)));
  return WriteBundle(prefix, {stream});
}

CKPT_KERNEL("Ckpt>Tensor", MakeTensor);
CKPT_KERNEL("Ckpt>UnboundTensor", MakeUnboundTensor);
CKPT_KERNEL("Ckpt>BindTensor", BindTensor);
CKPT_KERNEL("Ckpt>Shape", TensorShapeOf);
CKPT_KERNEL("Ckpt>Read", Read);
CKPT_KERNEL("Ckpt>Slice", Slice);
CKPT_KERNEL("Ckpt>Gather", GatherRows);
CKPT_KERNEL("Ckpt>Prefetch", PrefetchRows);
CKPT_KERNEL("Ckpt>VerifyTensor", VerifyTensor);
CKPT_KERNEL("Ckpt>SaveTensor", SaveTensor);

}  // namespace
}  // namespace ckpt
