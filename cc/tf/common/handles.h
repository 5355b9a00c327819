#ifndef CC_TF_COMMON_HANDLES_H_
#define CC_TF_COMMON_HANDLES_H_

// Puts resources in the resource manager, and makes their handles.

#include <string>

#include "cc/tf/common/kernel.h"

namespace ckpt {

// A scalar handle that shares ownership of `resource`. The manager only lists
// it, which is how tf.data finds a captured resource to serialize.
template <typename T>
StatusOr<Tensor> OwningHandle(OpKernelContext* ctx, RefCountPtr<T> resource) {
  T* listed = resource.get();
  Tensor tensor(tensorflow::DT_RESOURCE, TensorShape());
  auto& handle = tensor.scalar<tensorflow::ResourceHandle>()();
  handle = tensorflow::ResourceHandle::MakeRefCountingHandle(
      resource.release(), ctx->device()->name());
  TF_RETURN_IF_ERROR(ctx->resource_manager()->CreateUnowned(
      handle.container(), handle.name(), listed));
  return tensor;
}

template <typename T>
Status OutputOwningHandle(OpKernelContext* ctx, RefCountPtr<T> resource) {
  TF_ASSIGN_OR_RETURN(const Tensor handle,
                      OwningHandle(ctx, std::move(resource)));
  ctx->set_output(0, handle);
  return OkStatus();
}

inline StatusOr<std::string> ContainerOf(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto container,
                      Attr<std::string>(ctx, "container"));
  return container.empty() ? ctx->resource_manager()->default_container()
                           : container;
}

// Outputs a handle to the resource called `name`, calling
// create() where there is none yet. Without a name, always creates one.
template <typename T>
StatusOr<RefCountPtr<T>> OutputSharedHandle(
    OpKernelContext* ctx, const std::string& name,
    absl::FunctionRef<StatusOr<RefCountPtr<T>>()> create) {
  if (name.empty()) {
    TF_ASSIGN_OR_RETURN(RefCountPtr<T> resource, create());
    TF_RETURN_IF_ERROR(OutputOwningHandle(ctx, resource.GetNewRef()));
    return resource;
  }
  TF_ASSIGN_OR_RETURN(const std::string container, ContainerOf(ctx));
  T* found = nullptr;
  if (!ctx->resource_manager()->Lookup(container, name, &found).ok()) {
    // Created outside the manager's lock, which every variable needs.
    TF_ASSIGN_OR_RETURN(RefCountPtr<T> created, create());
    TF_RETURN_IF_ERROR(ctx->resource_manager()->LookupOrCreate<T>(
        container, name, &found, [&](T** out) {
          *out = created.release();
          return OkStatus();
        }));
  }
  RefCountPtr<T> resource(found);
  // Owning too, so that its users never go through the manager's lock.
  TF_ASSIGN_OR_RETURN(Tensor * tensor, AllocateOutput(ctx, 0, {}));
  auto& handle = tensor->scalar<tensorflow::ResourceHandle>()();
  handle = tensorflow::ResourceHandle::MakeRefCountingHandle(
      resource.GetNewRef().release(), ctx->device()->name());
  handle.set_container(container);
  handle.set_name(name);
  return resource;
}

}  // namespace ckpt

#endif  // CC_TF_COMMON_HANDLES_H_
