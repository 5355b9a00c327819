#include "cc/tf/common/shape_functions.h"

namespace ckpt {

// `batch_size` is 0 for single rows. `blocks` shuffles as in block_shuffle.h.
REGISTER_OP("Ckpt>CheckpointDataset")
    .Input("reader: resource")
    .Input("names: string")
    .Input("batch_size: int64")
    .Input("num_shards: int64")
    .Input("shard_index: int64")
    .Input("seed: int64")
    .Output("handle: variant")
    .Attr("drop_remainder: bool = false")
    .Attr("shuffle: bool = false")
    .Attr("output_types: list(type) >= 1")
    .Attr("output_shapes: list(shape) >= 1")
    .Attr("blocks: bool = false")
    .SetTypeConstructor(tensorflow::full_type::VariadicTensorContainer(
        tensorflow::TFT_DATASET, "output_types"))
    .SetShapeFn([](InferenceContext* c) {
      c->set_output(0, c->Scalar());
      return ScalarInputs(c, {0, 2, 3, 4, 5});
    });

}  // namespace ckpt
