#include "cc/literal/reader.h"
#include "cc/literal/writer.h"
#include "cc/tf/tensor/tensor_resource.h"

namespace ckpt {
namespace {

Status WriteTextLiteral(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const std::string_view path, StringInput(ctx, 0));
  const Tensor& values = ctx->input(1);
  const TensorStream stream{"", values.dtype(), DimsOf(values.shape()),
                            [&](ChunkVisitor visit) {
                              return visit(values.data(), values.NumElements());
                            }};
  return WriteLiteral(path, stream, WorkersOf(ctx));
}

Status StreamTextLiteral(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const StoredTensor stored, TensorInput(ctx));
  TF_ASSIGN_OR_RETURN(const std::string_view path, StringInput(ctx, 1));
  TF_ASSIGN_OR_RETURN(const auto dtype, Attr<DataType>(ctx, "dtype"));
  TF_RETURN_IF_ERROR(stored.checkpoint->CheckNotPartOf(path));
  const Workers workers = WorkersOf(ctx);
  TF_ASSIGN_OR_RETURN(const TensorStream stream,
                      StreamOf(*stored.entry, "", dtype, workers));
  return WriteLiteral(path, stream, workers);
}

Status ReadTextLiteral(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const std::string_view path, StringInput(ctx, 0));
  return ReadLiteral(path, ctx->expected_output_dtype(0), WorkersOf(ctx),
                     [&](const Dims& shape) -> StatusOr<void*> {
                       TF_ASSIGN_OR_RETURN(Tensor * values,
                                           AllocateOutput(ctx, 0, shape));
                       return values->data();
                     });
}

CKPT_KERNEL("Ckpt>WriteTextLiteral", WriteTextLiteral);
CKPT_KERNEL("Ckpt>StreamTextLiteral", StreamTextLiteral);
CKPT_KERNEL("Ckpt>ReadTextLiteral", ReadTextLiteral);

}  // namespace
}  // namespace ckpt
