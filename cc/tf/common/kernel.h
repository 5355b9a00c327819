#ifndef CC_TF_COMMON_KERNEL_H_
#define CC_TF_COMMON_KERNEL_H_

// What every kernel shares. A kernel here is a function that returns a Status.

#include <string>
#include <string_view>

#include "cc/base/workers.h"
#include "cc/catalog/entry.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/resource_mgr.h"

namespace ckpt {

using tensorflow::OpKernelContext;
using tensorflow::Tensor;
using tensorflow::TensorShape;
using tensorflow::core::RefCountPtr;

// Runs `run`, and records its error, or its running out of memory, in `ctx`.
void RunKernel(OpKernelContext* ctx,
               absl::FunctionRef<Status(OpKernelContext*)> run);

template <Status (*Run)(OpKernelContext*)>
class Kernel : public tensorflow::OpKernel {
 public:
  using OpKernel::OpKernel;
  void Compute(OpKernelContext* ctx) override { RunKernel(ctx, Run); }
};

#define CKPT_KERNEL(op, run)                                         \
  REGISTER_KERNEL_BUILDER(Name(op).Device(::tensorflow::DEVICE_CPU), \
                          Kernel<run>)

// The device's intra-op threads.
Workers WorkersOf(const tensorflow::DeviceBase* device);
// The same threads, which stop when `step` is cancelled, or at Ctrl-C.
Workers Cancellable(Workers workers, tensorflow::CancellationManager* step);
// Those of one op.
Workers WorkersOf(OpKernelContext* ctx);

// An attribute of the op. A name or type that the op lacks is an error.
template <typename T>
StatusOr<T> Attr(OpKernelContext* ctx, std::string_view name) {
  T value{};
  TF_RETURN_IF_ERROR(
      tensorflow::GetNodeAttr(ctx->op_kernel().def(), name, &value));
  return value;
}

// Several at once: ReadAttrs(ctx, "verify", verify, "mmap", mmap).
template <typename T, typename... More>
Status ReadAttrs(OpKernelContext* ctx, std::string_view name, T& value,
                 More&&... more) {
  TF_ASSIGN_OR_RETURN(value, Attr<T>(ctx, name));
  if constexpr (sizeof...(more) > 0) return ReadAttrs(ctx, more...);
  return OkStatus();
}

// Eager ops run no shape function, so kernels check ranks themselves.
template <typename T>
StatusOr<const T*> ScalarInput(OpKernelContext* ctx, int input) {
  const Tensor& tensor = ctx->input(input);
  if (tensor.dims() == 0) return static_cast<const T*>(tensor.data());
  return InvalidArgument(
      "input ", input, " of ", ctx->op_kernel().type_string(),
      " must be a scalar, not of shape ", tensor.shape().DebugString());
}

StatusOr<std::string_view> StringInput(OpKernelContext* ctx, int input);

template <typename T>
absl::Span<const T> Flat(const Tensor& tensor) {
  return {static_cast<const T*>(tensor.data()),
          static_cast<size_t>(tensor.NumElements())};
}

template <typename T>
StatusOr<RefCountPtr<T>> ResourceInput(OpKernelContext* ctx, int input) {
  TF_ASSIGN_OR_RETURN(const auto* handle,
                      ScalarInput<tensorflow::ResourceHandle>(ctx, input));
  RefCountPtr<T> resource;
  TF_RETURN_IF_ERROR(tensorflow::LookupResource(ctx, *handle, &resource));
  return resource;
}

// A resource whose contents can change.
class Versioned {
 public:
  virtual ~Versioned() = default;
  // Differs once they have.
  virtual int64_t version() const = 0;
};

inline Dims DimsOf(const TensorShape& shape) {
  const auto dims = shape.dim_sizes();
  return Dims(dims.begin(), dims.end());
}

StatusOr<TensorShape> ShapeOf(absl::Span<const int64_t> dims);

StatusOr<Tensor*> AllocateOutput(OpKernelContext* ctx, int output,
                                 absl::Span<const int64_t> dims);

StatusOr<Tensor> AllocateTensor(DataType dtype, absl::Span<const int64_t> dims);

template <typename T, typename Values>
Tensor VectorTensor(const Values& values) {
  Tensor tensor(tensorflow::DataTypeToEnum<T>::value,
                TensorShape({static_cast<int64_t>(values.size())}));
  if (!tensor.IsInitialized()) throw std::bad_alloc();
  std::copy(values.begin(), values.end(), static_cast<T*>(tensor.data()));
  return tensor;
}

// A fallback fills a result by repetition, so its shape must end the result's.
Status CheckFallback(const Tensor& fallback, const TensorShape& result);

}  // namespace ckpt

#endif  // CC_TF_COMMON_KERNEL_H_
