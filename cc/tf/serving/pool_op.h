#ifndef CC_TF_SERVING_POOL_OP_H_
#define CC_TF_SERVING_POOL_OP_H_

#include "cc/embedding/pool.h"
#include "cc/tf/common/kernel.h"
#include "cc/tf/common/shape_functions.h"

namespace ckpt {

// What every pooling op shares. After its rows it takes ids, then
// `splits` and `weights`, which are lists of at most one tensor.
#define CKPT_BAG_INPUTS                                 \
  Input("splits: ragged * int64")                       \
      .Input("weights: Tweights")                       \
      .Attr("ragged: int >= 0")                         \
      .Attr("Tweights: list({float, double}) >= 0")     \
      .Attr("weight_dtype: {float, double} = DT_FLOAT") \
      .Attr("combiner: {'sum', 'mean', 'sqrtn'} = 'sum'")

// Without splits, the bags are the last axis of the ids.
class BagInputs {
 public:
  static StatusOr<BagInputs> Of(OpKernelContext* ctx);

  // `ids` has one for each element of input 1.
  Bags bags(absl::Span<const int64_t> ids) const {
    return {ids, splits_, combiner_};
  }
  // One element for each bag.
  const Dims& shape() const { return shape_; }
  // Null for ones.
  const void* weights() const { return weights_; }

 private:
  std::vector<int64_t> splits_;
  Combiner combiner_;
  Dims shape_;
  const void* weights_ = nullptr;
};

// Pools into the op's outputs: the vectors, and each bag's divisor.
Status OutputPooled(OpKernelContext* ctx, const RowSource& rows,
                    const BagInputs& inputs, const Bags& bags);

// The shapes of those two, for rows of this shape.
Status SetPooledShapes(InferenceContext* c, ShapeHandle row);

}  // namespace ckpt

#endif  // CC_TF_SERVING_POOL_OP_H_
