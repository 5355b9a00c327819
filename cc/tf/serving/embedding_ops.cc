// Ops that compute on rows where they lie.
#include "cc/tf/serving/pool_op.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"

namespace ckpt {
namespace {

Status RowShape(InferenceContext* c, ShapeHandle* row) {
  TF_RETURN_IF_ERROR(c->WithRankAtLeast(HandleShape(c), 1, row));
  return c->Subshape(*row, 1, row);
}

// The queries' last axes are a row's, and k takes their place.
Status TopKShape(InferenceContext* c, ShapeHandle row) {
  if (!c->RankKnown(row) || c->Rank(row) == 0)
    return tensorflow::shape_inference::UnknownShape(c);
  ShapeHandle shape;
  tensorflow::shape_inference::DimensionHandle k;
  TF_RETURN_IF_ERROR(c->WithRankAtLeast(c->input(1), c->Rank(row), &shape));
  TF_RETURN_IF_ERROR(c->Subshape(shape, 0, -c->Rank(row), &shape));
  TF_RETURN_IF_ERROR(c->MakeDimForScalarInput(2, &k));
  TF_RETURN_IF_ERROR(c->Concatenate(shape, c->Vector(k), &shape));
  c->set_output(0, shape);
  c->set_output(1, shape);
  return ScalarInputs(c, {0, 2});
}

constexpr char kMetric[] = "metric: {'dot', 'cosine', 'l2'} = 'dot'";

}  // namespace

// The attributes are those of Bags, in cc/embedding/pool.h.
REGISTER_OP("Ckpt>Pool")
    .Input("tensor: resource")
    .Input("ids: int64")
    .CKPT_BAG_INPUTS.Output("pooled: dtype")
    .Output("divisors: weight_dtype")
    .Attr("dtype: type")
    .Attr("skipped: list(int) = []")
    .Attr("allow_missing: bool = false")
    .SetShapeFn([](InferenceContext* c) {
      ShapeHandle row;
      TF_RETURN_IF_ERROR(RowShape(c, &row));
      TF_RETURN_IF_ERROR(ScalarInputs(c, {0}));
      return SetPooledShapes(c, row);
    });

// From the bag of each id to a stable order that groups them, and its splits.
REGISTER_OP("Ckpt>GroupIntoBags")
    .Input("bag_of_id: int64")
    .Input("bags: int64")
    .Output("order: int64")
    .Output("splits: int64")
    .SetShapeFn([](InferenceContext* c) {
      c->set_output(0, c->Vector(c->NumElements(c->input(0))));
      c->set_output(1, c->Vector(c->UnknownDim()));
      return ScalarInputs(c, {1});
    });

REGISTER_OP("Ckpt>TopK")
    .Input("tensor: resource")
    .Input("queries: T")
    .Input("k: int64")
    .Output("scores: T")
    .Output("rows: int64")
    .Attr("T: {float, double}")
    .Attr(kMetric)
    .SetShapeFn([](InferenceContext* c) {
      ShapeHandle row;
      TF_RETURN_IF_ERROR(RowShape(c, &row));
      return TopKShape(c, row);
    });

REGISTER_OP("Ckpt>TableTopK")
    .Input("table: resource")
    .Input("queries: T")
    .Input("k: int64")
    .Output("scores: T")
    .Output("keys: Tkeys")
    .Attr("T: {float, double}")
    .Attr("Tkeys: {string, int32, int64}")
    .Attr(kMetric)
    .SetShapeFn([](InferenceContext* c) {
      return TopKShape(c, HandleShape(c, 1));
    });

}  // namespace ckpt
