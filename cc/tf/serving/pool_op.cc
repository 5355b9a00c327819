#include "cc/tf/serving/pool_op.h"

#include "cc/base/cast.h"

namespace ckpt {

StatusOr<BagInputs> BagInputs::Of(OpKernelContext* ctx) {
  int ragged;
  std::string combiner;
  TF_RETURN_IF_ERROR(ReadAttrs(ctx, "ragged", ragged, "combiner", combiner));
  const Tensor& ids = ctx->input(1);
  const int weighted = ctx->num_inputs() - 2 - ragged;
  if (ragged > 1 || weighted > 1 || ids.dims() == 0 ||
      (ragged && ids.dims() > 1))
    return InvalidArgument(
        "pooling takes ids with a last axis, or a vector of them and its "
        "splits; got shape ",
        ids.shape().DebugString());
  BagInputs inputs;
  inputs.combiner_ = CombinerNamed(combiner);
  if (ragged) {
    const auto splits = Flat<int64_t>(ctx->input(2));
    inputs.splits_.assign(splits.begin(), splits.end());
    inputs.shape_ = {static_cast<int64_t>(splits.size()) - 1};
    TF_RETURN_IF_ERROR(CheckSplits(splits, ids.NumElements()));
  } else {
    inputs.shape_ = DimsOf(ids.shape());
    inputs.shape_.pop_back();
    TF_ASSIGN_OR_RETURN(const TensorShape bags, ShapeOf(inputs.shape_));
    inputs.splits_ =
        EvenSplits(bags.num_elements(), ids.dim_size(ids.dims() - 1));
  }
  if (weighted) {
    const Tensor& weights = ctx->input(2 + ragged);
    if (weights.shape() != ids.shape())
      return InvalidArgument("weights of shape ", weights.shape().DebugString(),
                             " do not match ids of shape ",
                             ids.shape().DebugString());
    if (weights.dtype() != ctx->expected_output_dtype(1))
      return InvalidArgument("the weights must have the type weight_dtype");
    inputs.weights_ = weights.data();
  }
  return inputs;
}

Status OutputPooled(OpKernelContext* ctx, const RowSource& rows,
                    const BagInputs& inputs, const Bags& bags) {
  Dims shape = inputs.shape();
  TF_ASSIGN_OR_RETURN(Tensor * divisors, AllocateOutput(ctx, 1, shape));
  shape.insert(shape.end(), rows.row_shape().begin(), rows.row_shape().end());
  if (!IsNumber(ctx->expected_output_dtype(0)))
    return InvalidArgument("pooling gives only numbers");
  TF_ASSIGN_OR_RETURN(Tensor * pooled, AllocateOutput(ctx, 0, shape));
  return PoolAs(pooled->dtype(), rows, bags, divisors->dtype(),
                inputs.weights(), pooled->data(), divisors->data(),
                WorkersOf(ctx));
}

Status SetPooledShapes(InferenceContext* c, ShapeHandle row) {
  int ragged;
  TF_RETURN_IF_ERROR(c->GetAttr("ragged", &ragged));
  ShapeHandle bags;
  TF_RETURN_IF_ERROR(c->WithRankAtLeast(c->input(1), 1, &bags));
  TF_RETURN_IF_ERROR(c->Subshape(bags, 0, -1, &bags));
  if (ragged) {
    tensorflow::shape_inference::DimensionHandle count;
    TF_RETURN_IF_ERROR(c->Subtract(c->NumElements(c->input(2)), 1, &count));
    bags = c->Vector(count);
  }
  c->set_output(1, bags);
  TF_RETURN_IF_ERROR(c->Concatenate(bags, row, &bags));
  c->set_output(0, bags);
  return OkStatus();
}

}  // namespace ckpt
