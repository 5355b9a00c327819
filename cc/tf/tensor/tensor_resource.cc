#include "cc/tf/tensor/tensor_resource.h"

namespace ckpt {

Status TensorResource::Bind(RefCountPtr<ReaderResource> reader,
                            std::string_view name, bool interleave) {
  TF_ASSIGN_OR_RETURN(const CheckpointPtr checkpoint, reader->Get());
  TF_ASSIGN_OR_RETURN(const Entry* entry, checkpoint->Find(name));
  if (interleave) {
    TF_ASSIGN_OR_RETURN(entry, checkpoint->Interleave(*entry));
  }
  TF_RETURN_IF_ERROR(CheckCastable(*entry, dtype_));
  if (!shape_.IsCompatibleWith(tensorflow::PartialTensorShape(entry->shape))) {
    return InvalidArgument(Describe(*entry), " has shape ",
                           ShapeText(entry->shape), ", expected ",
                           shape_.DebugString());
  }
  return snapshot_
      .Initialize([&] {
        return std::make_shared<const Binding>(
            Binding{std::move(reader), entry});
      })
      .status();
}

StatusOr<StoredTensor> TensorResource::Get() const {
  const auto binding = snapshot_.Take();
  if (binding == nullptr)
    return FailedPrecondition(
        "the checkpoint tensor is not initialized; run the model's init op or "
        "tables_initializer()");
  TF_ASSIGN_OR_RETURN(CheckpointPtr checkpoint, binding->reader->Get());
  return StoredTensor{std::move(checkpoint), binding->entry, dtype_};
}

Status TensorResource::AsGraphDef(GraphDefBuilder* builder, Node** out) const {
  TF_ASSIGN_OR_RETURN(const StoredTensor stored, Get());
  TF_ASSIGN_OR_RETURN(*out, AddTensorNodes(stored, builder));
  return OkStatus();
}

StatusOr<Node*> AddTensorNodes(const StoredTensor& stored,
                               GraphDefBuilder* builder) {
  TF_ASSIGN_OR_RETURN(Node * reader, ReaderRecipe(stored.checkpoint)(builder));
  return AddNode(
      builder->opts()
          .WithAttr("dtype", stored.dtype)
          .WithAttr("shape",
                    tensorflow::PartialTensorShape(stored.entry->shape))
          .WithAttr("partition_strategy",
                    stored.entry->interleaved ? "mod" : "div"),
      "Ckpt>Tensor",
      {reader, AddConstant(builder, Tensor(tstring(stored.entry->name)))});
}

StatusOr<StoredTensor> TensorInput(OpKernelContext* ctx, int input) {
  TF_ASSIGN_OR_RETURN(const auto* handle,
                      ScalarInput<tensorflow::ResourceHandle>(ctx, input));
  if (const auto* served =
          dynamic_cast<const ServesTensor*>(handle->resource().get()))
    return served->Get();
  TF_ASSIGN_OR_RETURN(const auto tensor,
                      ResourceInput<TensorResource>(ctx, input));
  return tensor->Get();
}

}  // namespace ckpt
