// What a tf.distribute.Server runs for its share of a matrix. Only
// server_link.cc makes these ops, in a session that lasts while a client serves
// that matrix.
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"

namespace ckpt {

// The share is the rows of the tensor from `begin` to before `end`. The first
// op of a session opens it, and refuses a checkpoint with another fingerprint.
#define CKPT_SHARE_ATTRS                \
  Attr("path: string")                  \
      .Attr("fingerprint: string = ''") \
      .Attr("verify: bool = true")      \
      .Attr("tensor_name: string")      \
      .Attr("begin: int >= 0")          \
      .Attr("end: int >= 0")            \
      .SetIsStateful()                  \
      .SetShapeFn(tensorflow::shape_inference::UnknownShape)

REGISTER_OP("Ckpt>ShareRows")
    .Input("ids: int64")
    .Output("bytes: uint8")
    .CKPT_SHARE_ATTRS;

// The inputs are the fields of ShareSearch, in cc/search/shares.h. `settings`
// has k, the metric, the dtype, and whether `allowed` counts.
REGISTER_OP("Ckpt>ShareTopK")
    .Input("settings: int64")
    .Input("recall: float")
    .Input("queries: string")
    .Input("bias: string")
    .Input("allowed: int64")
    .Input("excluded: int64")
    .Input("splits: int64")
    .Output("scores: double")
    .Output("rows: int64")
    .CKPT_SHARE_ATTRS;

}  // namespace ckpt
