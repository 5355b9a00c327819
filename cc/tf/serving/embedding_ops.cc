// Ops that compute on rows where they lie.
#include "cc/tf/serving/pool_op.h"
#include "cc/tf/serving/served_rows.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"

namespace ckpt {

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

}  // namespace ckpt
