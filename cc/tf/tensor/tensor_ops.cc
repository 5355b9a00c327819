// Ops on one stored tensor. Its handle carries its shape as handle data, and
// `dtype` is always the type of the result, to which numbers are cast.

#include "cc/read/subscript.h"
#include "cc/tf/common/shape_functions.h"

namespace ckpt {
namespace {

Status TensorHandleShape(InferenceContext* c) {
  TF_RETURN_IF_ERROR(AllScalars(c));
  DataType dtype;
  ShapeHandle shape;
  TF_RETURN_IF_ERROR(c->GetAttr("dtype", &dtype));
  TF_RETURN_IF_ERROR(ShapeFromAttr(c, "shape", &shape));
  // With one entry alone, autodiff takes a handle for a variable, and makes a
  // gradient of zeros as large as the tensor. The second entry only stops that.
  c->set_output_handle_shapes_and_types(
      0, {{shape, dtype}, {c->Vector(0), tensorflow::DT_RESOURCE}});
  return OkStatus();
}

Status SliceShape(InferenceContext* c) {
  TF_RETURN_IF_ERROR(ScalarInputs(c, {0}));
  const ShapeHandle whole = HandleShape(c);
  if (!c->RankKnown(whole)) return tensorflow::shape_inference::UnknownShape(c);
  Dims dims;
  for (int axis = 0; axis < c->Rank(whole); ++axis)
    dims.push_back(c->Value(c->Dim(whole, axis)));
  std::string kinds;
  TF_RETURN_IF_ERROR(c->GetAttr("kinds", &kinds));
  const tensorflow::Tensor* constant = c->input_tensor(1);
  absl::Span<const int64_t> bounds;
  if (constant != nullptr)
    bounds = {static_cast<const int64_t*>(constant->data()),
              static_cast<size_t>(constant->NumElements())};
  TF_ASSIGN_OR_RETURN(
      const Subscript subscript,
      ResolveSubscript(dims, kinds, constant != nullptr ? &bounds : nullptr));
  std::vector<tensorflow::shape_inference::DimensionHandle> result;
  for (int64_t dim : subscript.shape) result.push_back(c->MakeDim(dim));
  c->set_output(0, c->MakeShape(result));
  return OkStatus();
}

Status GatherShape(InferenceContext* c) {
  ShapeHandle shape;
  TF_RETURN_IF_ERROR(c->WithRankAtLeast(HandleShape(c), 1, &shape));
  TF_RETURN_IF_ERROR(c->Subshape(shape, 1, &shape));
  TF_RETURN_IF_ERROR(c->Concatenate(c->input(1), shape, &shape));
  c->set_output(0, shape);
  return ScalarInputs(c, {0});
}

}  // namespace

// Fails unless the stored tensor fits `shape` and can be cast to `dtype`.
// With "mod", row i of n stored partitions is row i / n of partition i % n.
REGISTER_OP("Ckpt>Tensor")
    .Input("reader: resource")
    .Input("tensor_name: string")
    .Output("tensor: resource")
    .Attr("dtype: type")
    .Attr("shape: shape = { unknown_rank: true }")
    .Attr("partition_strategy: {'div', 'mod'} = 'div'")
    .SetShapeFn(TensorHandleShape);

// A SavedModel makes its resources first, and initializes them once its assets
// are in place. These two ops are Ckpt>Tensor in those two steps.
REGISTER_OP("Ckpt>UnboundTensor")
    .Output("tensor: resource")
    .Attr("dtype: type")
    .Attr("shape: shape = { unknown_rank: true }")
    .Attr("container: string = ''")
    .Attr("shared_name: string = ''")
    .SetIsStateful()
    .SetShapeFn(TensorHandleShape);

REGISTER_OP("Ckpt>BindTensor")
    .Input("tensor: resource")
    .Input("reader: resource")
    .Input("tensor_name: string")
    .SetShapeFn(AllScalars);

REGISTER_OP("Ckpt>Shape")
    .Input("tensor: resource")
    .Output("shape: int64")
    .SetShapeFn([](InferenceContext* c) {
      const ShapeHandle shape = HandleShape(c);
      c->set_output(0, c->RankKnown(shape) ? c->Vector(c->Rank(shape))
                                           : c->Vector(c->UnknownDim()));
      return ScalarInputs(c, {0});
    });

// `traced_rows` is how many rows the graph's static shapes assume. A result
// that a reload has given another shape is then an error.
REGISTER_OP("Ckpt>Read")
    .Input("tensor: resource")
    .Output("values: dtype")
    .Attr("dtype: type")
    .Attr("traced_rows: int = -1")
    .SetShapeFn([](InferenceContext* c) {
      c->set_output(0, HandleShape(c));
      return ScalarInputs(c, {0});
    });

// `kinds` and `bounds` are as in cc/read/subscript.h.
REGISTER_OP("Ckpt>Slice")
    .Input("tensor: resource")
    .Input("bounds: int64")
    .Output("values: dtype")
    .Attr("dtype: type")
    .Attr("kinds: string")
    .Attr("traced_rows: int = -1")
    .SetShapeFn(SliceShape);

// With one `fallback`, an id out of range gives that instead of an error.
REGISTER_OP("Ckpt>Gather")
    .Input("tensor: resource")
    .Input("ids: Tids")
    .Input("fallback: Tfallback")
    .Output("rows: dtype")
    .Attr("dtype: type")
    .Attr("Tids: {int32, int64}")
    .Attr("Tfallback: list(type) >= 0")
    .SetShapeFn(GatherShape);

// With no `ids`, prefetches the whole tensor.
REGISTER_OP("Ckpt>Prefetch")
    .Input("tensor: resource")
    .Input("ids: N * int64")
    .Attr("N: int >= 0")
    .SetShapeFn([](InferenceContext* c) { return ScalarInputs(c, {0}); });

REGISTER_OP("Ckpt>VerifyTensor")
    .Input("tensor: resource")
    .SetShapeFn(AllScalars);

// Streams the tensor into a new checkpoint, under `tensor_name`. Under
// "values", quantized rows stay as they are.
REGISTER_OP("Ckpt>SaveTensor")
    .Input("tensor: resource")
    .Input("prefix: string")
    .Attr("dtype: type")
    .Attr("tensor_name: string = 'values'")
    .SetShapeFn(AllScalars);

}  // namespace ckpt
