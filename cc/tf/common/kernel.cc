#include "cc/tf/common/kernel.h"

#include <new>

#include "cc/tf/common/python_signals.h"
#include "tensorflow/core/framework/cancellation.h"
#include "tensorflow/core/platform/threadpool.h"

namespace ckpt {

void RunKernel(OpKernelContext* ctx,
               absl::FunctionRef<Status(OpKernelContext*)> run) {
  Status status;
  try {
    status = run(ctx);
  } catch (const std::bad_alloc&) {
    status = PastLimit("out of memory");
  } catch (const std::length_error&) {
    status = PastLimit("out of memory");
  }
  // OutOfRange would end the caller's loop silently.
  if (!status.ok())
    ctx->SetStatus(absl::IsOutOfRange(status) ? DataLoss(status.message())
                                              : status);
}

Workers WorkersOf(const tensorflow::DeviceBase* device) {
  const auto* threads = device->tensorflow_cpu_worker_threads();
  return Workers(threads->num_threads,
                 [pool = threads->workers](std::function<void()> work) {
                   pool->Schedule(std::move(work));
                 });
}

Workers Cancellable(Workers workers, tensorflow::CancellationManager* step) {
  return std::move(workers).StoppedBy([step] {
    return step != nullptr && (step->IsCancelling() || step->IsCancelled())
               ? absl::CancelledError("the op was cancelled")
               : RunSignalHandlers();
  });
}

Workers WorkersOf(OpKernelContext* ctx) {
  return Cancellable(WorkersOf(ctx->device()), ctx->cancellation_manager());
}

StatusOr<std::string_view> StringInput(OpKernelContext* ctx, int input) {
  TF_ASSIGN_OR_RETURN(const tstring* text, ScalarInput<tstring>(ctx, input));
  return std::string_view(*text);
}

StatusOr<TensorShape> ShapeOf(absl::Span<const int64_t> dims) {
  TensorShape shape;
  TF_RETURN_IF_ERROR(TensorShape::BuildTensorShape(dims, &shape));
  // Keeps the size in bytes from overflowing.
  if (shape.num_elements() > int64_t{1} << 48)
    return PastLimit("a tensor of shape ", ShapeText(dims),
                     " cannot fit in memory");
  return shape;
}

StatusOr<Tensor*> AllocateOutput(OpKernelContext* ctx, int output,
                                 absl::Span<const int64_t> dims) {
  TF_ASSIGN_OR_RETURN(const TensorShape shape, ShapeOf(dims));
  Tensor* tensor;
  TF_RETURN_IF_ERROR(ctx->allocate_output(output, shape, &tensor));
  return tensor;
}

StatusOr<Tensor> AllocateTensor(DataType dtype,
                                absl::Span<const int64_t> dims) {
  TF_ASSIGN_OR_RETURN(const TensorShape shape, ShapeOf(dims));
  Tensor tensor(dtype, shape);
  if (!tensor.IsInitialized())
    return PastLimit("out of memory for a tensor of shape ", ShapeText(dims));
  return tensor;
}

Status CheckFallback(const Tensor& fallback, const TensorShape& result) {
  if (tensorflow::TensorShapeUtils::EndsWith(result, fallback.shape()))
    return OkStatus();
  return InvalidArgument("a default of shape ", fallback.shape().DebugString(),
                         " cannot fill a result of shape ",
                         result.DebugString());
}

}  // namespace ckpt
