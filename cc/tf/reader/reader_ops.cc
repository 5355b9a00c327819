// Ops on a whole checkpoint. Names and attributes are stored in users'
// SavedModels: add attributes with defaults, and change nothing else.

#include "cc/tf/common/shape_functions.h"

namespace ckpt {

// Readers with one `reader_name` are shared, and one without is freed with its
// last handle. (Loading a SavedModel would fill in an empty `shared_name`.) A
// shared reader that has been closed is opened again if `reopen` is set. A
// `fingerprint` refuses any checkpoint but the one that Ckpt>Identify saw.
REGISTER_OP("Ckpt>Reader")
    .Input("path: string")
    .Output("reader: resource")
    .Attr("verify: bool = true")
    .Attr("mmap: bool = true")
    .Attr("fingerprint: string = ''")
    .Attr("container: string = ''")
    .Attr("reader_name: string = ''")
    .Attr("reopen: bool = true")
    .Attr("as_stored: bool = false")
    .SetIsStateful()
    .SetShapeFn(AllScalars);

// Another reader of the same snapshot, which closes on its own. With `servers`,
// those read its matrices' rows, as in cc/tf/shares/server_link.h.
REGISTER_OP("Ckpt>CopyReader")
    .Input("reader: resource")
    .Output("copy: resource")
    .Attr("servers: list(string) = []")
    .SetShapeFn(AllScalars);

REGISTER_OP("Ckpt>Close").Input("reader: resource").SetShapeFn(AllScalars);

REGISTER_OP("Ckpt>Verify").Input("reader: resource").SetShapeFn(AllScalars);

REGISTER_OP("Ckpt>DescribeReader")
    .Input("reader: resource")
    .Output("path: string")
    .Output("verify: bool")
    .Output("mmap: bool")
    .SetShapeFn(AllScalars);

REGISTER_OP("Ckpt>Identify")
    .Input("reader: resource")
    .Output("path: string")
    .Output("fingerprint: string")
    .SetShapeFn(AllScalars);

// It counts as a use of the tensor. cc/catalog/fingerprint.h has the recipes.
REGISTER_OP("Ckpt>IdentifyTensor")
    .Input("reader: resource")
    .Input("tensor_name: string")
    .Output("fingerprint: string")
    .Attr("recipe: {'default', 'samples', 'every_byte'} = 'default'")
    .SetShapeFn(AllScalars);

// `dims` holds every shape, one after another. A dtype is 0 where unknown.
REGISTER_OP("Ckpt>List")
    .Input("reader: resource")
    .Output("keys: string")
    .Output("dtypes: int32")
    .Output("ranks: int32")
    .Output("dims: int64")
    .SetShapeFn([](InferenceContext* c) {
      for (int output = 0; output < c->num_outputs(); ++output)
        c->set_output(output, c->Vector(c->UnknownDim()));
      return ScalarInputs(c, {0});
    });

REGISTER_OP("Ckpt>Contains")
    .Input("reader: resource")
    .Input("tensor_name: string")
    .Output("found: bool")
    .SetShapeFn(AllScalars);

REGISTER_OP("Ckpt>Describe")
    .Input("reader: resource")
    .Input("tensor_name: string")
    .Output("key: string")
    .Output("dtype: int32")
    .Output("shape: int64")
    .SetShapeFn([](InferenceContext* c) {
      TF_RETURN_IF_ERROR(AllScalars(c));
      c->set_output(2, c->Vector(c->UnknownDim()));
      return OkStatus();
    });

// How many ranges of rows the tensor is stored in.
REGISTER_OP("Ckpt>CountPartitions")
    .Input("reader: resource")
    .Input("tensor_name: string")
    .Output("count: int64")
    .SetShapeFn(AllScalars);

// The other attributes are as in cc/checkpoint/extract_plan.h.
// Writes names[i] as new_names[i]. `cast` holds the one type to cast to, if
// any. Values that the cast ruins are reported in the log.
REGISTER_OP("Ckpt>Extract")
    .Input("reader: resource")
    .Input("names: string")
    .Input("new_names: string")
    .Input("prefix: string")
    .Attr("cast: list(type) >= 0 = []")
    .Attr("all: bool = false")
    .Attr("exclude: list(string) >= 0 = []")
    .Attr("without_optimizer: bool = false")
    .SetShapeFn([](InferenceContext* c) { return ScalarInputs(c, {0, 3}); });

// The same, but it returns those warnings.
REGISTER_OP("Ckpt>ExtractV2")
    .Input("reader: resource")
    .Input("names: string")
    .Input("new_names: string")
    .Input("prefix: string")
    .Output("warnings: string")
    .Attr("cast: list(type) >= 0 = []")
    .Attr("all: bool = false")
    .Attr("exclude: list(string) >= 0 = []")
    .Attr("without_optimizer: bool = false")
    .SetShapeFn([](InferenceContext* c) {
      c->set_output(0, c->Vector(c->UnknownDim()));
      return ScalarInputs(c, {0, 3});
    });

}  // namespace ckpt
