// Gradients of rows as one variant. A tf.while_loop sums its gradients with
// AddN, which would make IndexedSlices dense, and which joins two of these.
#include "cc/tf/common/kernel.h"
#include "tensorflow/core/framework/tensor_util.h"
#include "tensorflow/core/framework/variant_encode_decode.h"
#include "tensorflow/core/framework/variant_op_registry.h"

namespace ckpt {
namespace {

struct GradientList {
  std::string TypeName() const { return "ckpt::GradientList"; }
  void Encode(tensorflow::VariantTensorData* data) const {
    for (const Tensor& part : parts) *data->add_tensors() = part;
  }
  bool Decode(const tensorflow::VariantTensorData& data) {
    parts = data.tensors();
    return true;
  }

  // Keys and their rows, in turn.
  std::vector<Tensor> parts;
};

Status EmptyList(OpKernelContext*, const GradientList&, GradientList* out) {
  *out = {};
  return OkStatus();
}

Status JoinLists(OpKernelContext*, const GradientList& a, const GradientList& b,
                 GradientList* out) {
  GradientList joined = a;
  joined.parts.insert(joined.parts.end(), b.parts.begin(), b.parts.end());
  *out = std::move(joined);
  return OkStatus();
}

Status ListGradients(OpKernelContext* ctx) {
  Tensor list(tensorflow::DT_VARIANT, {});
  list.scalar<tensorflow::Variant>()() =
      GradientList{{ctx->input(0), ctx->input(1)}};
  ctx->set_output(0, list);
  return OkStatus();
}

Status UnlistGradients(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto* given,
                      ScalarInput<tensorflow::Variant>(ctx, 0));
  TF_ASSIGN_OR_RETURN(const auto dim, Attr<int64_t>(ctx, "dim"));
  const auto* list = given->get<GradientList>();
  if (list == nullptr || list->parts.size() % 2 != 0)
    return InvalidArgument("expected a list of gradients");
  std::vector<Tensor> keys = {Tensor(ctx->expected_output_dtype(0), {0})},
                      rows = {Tensor(ctx->expected_output_dtype(1), {0, dim})};
  for (size_t i = 0; i < list->parts.size(); i += 2) {
    const Tensor &some = list->parts[i], &theirs = list->parts[i + 1];
    if (some.dtype() != keys[0].dtype() || theirs.dtype() != rows[0].dtype() ||
        some.dims() != 1 ||
        DimsOf(theirs.shape()) != Dims{some.dim_size(0), dim})
      return InvalidArgument("the gradients are not rows of ", dim,
                             " of this type, one for each key");
    keys.push_back(some), rows.push_back(theirs);
  }
  Tensor joined;
  TF_RETURN_IF_ERROR(tensorflow::tensor::Concat(keys, &joined));
  ctx->set_output(0, joined);
  TF_RETURN_IF_ERROR(tensorflow::tensor::Concat(rows, &joined));
  ctx->set_output(1, joined);
  return OkStatus();
}

using tensorflow::TypeIndex;
REGISTER_UNARY_VARIANT_DECODE_FUNCTION(GradientList, "ckpt::GradientList");
REGISTER_UNARY_VARIANT_UNARY_OP_FUNCTION(
    tensorflow::ZEROS_LIKE_VARIANT_UNARY_OP, tensorflow::DEVICE_CPU,
    GradientList, EmptyList);
REGISTER_UNARY_VARIANT_BINARY_OP_FUNCTION(tensorflow::ADD_VARIANT_BINARY_OP,
                                          tensorflow::DEVICE_CPU, GradientList,
                                          JoinLists);
CKPT_KERNEL("Ckpt>ListGradients", ListGradients);
CKPT_KERNEL("Ckpt>UnlistGradients", UnlistGradients);

}  // namespace
}  // namespace ckpt
