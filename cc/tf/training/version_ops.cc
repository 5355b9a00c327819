// Ops for the versions of a model, and for watching what serves them.
#include "cc/tf/common/shape_functions.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"

namespace ckpt {

// As in cc/training/publishing.h. `initials` has four numbers for each column,
// as a delta's header does. `files` are all that the tops need, and
// `file_columns` says which of them needs each.
REGISTER_OP("Ckpt>PublishColumns")
    .Input("embedding: resource")
    .Input("prefix: string")
    .Input("earlier: string")
    .Input("since: int64")
    .Output("tops: string")
    .Output("initials: int64")
    .Output("mark: int64")
    .Output("changed_rows: int64")
    .Output("rows: int64")
    .Output("steps: int64")
    .Output("sightings: int64")
    .Output("files: string")
    .Output("file_columns: int64")
    .Attr("columns: list(int) = [0]")
    .Attr("index: {'', 'dot', 'cosine', 'l2'} = ''")
    .SetShapeFn(tensorflow::shape_inference::UnknownShape);

REGISTER_OP("Ckpt>AdoptColumns")
    .Input("embedding: resource")
    .Input("tops: string")
    .Input("initials: int64")
    .Input("steps: int64")
    .Input("sightings: int64")
    .Output("mark: int64")
    .Attr("columns: list(int) = [0]")
    .Attr("verify: bool = true")
    .Attr("warms_up: bool = false")
    .Attr("servers: list(string) = []")
    .SetShapeFn(tensorflow::shape_inference::UnknownShape);

// Of a tensor, a table or an embedding.
REGISTER_OP("Ckpt>Stats")
    .Input("resource: resource")
    .Output("rows: int64")
    .Output("changed_rows: int64")
    .Output("lookups: int64")
    .Output("unknown_keys: int64")
    .Output("evictions: int64")
    .Output("memory_bytes: int64")
    .Output("spilled_bytes: int64")
    .SetShapeFn(AllScalars);

}  // namespace ckpt
