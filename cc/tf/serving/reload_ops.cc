// A reload opens the new data as resources of their own, and then switches to
// them.
#include "cc/tf/common/shape_functions.h"
#include "tensorflow/core/framework/op.h"

namespace ckpt {

// Makes each old resource serve what its new one does, all at one instant. It
// refuses another dtype, row shape or key type, and then changes nothing.
REGISTER_OP("Ckpt>Replace")
    .Input("old_tensor: tensors * resource")
    .Input("new_tensor: tensors * resource")
    .Input("old_table: tables * resource")
    .Input("new_table: tables * resource")
    .Attr("tensors: int >= 0")
    .Attr("tables: int >= 0")
    .SetShapeFn(AllScalars);

// Handles to what both served at one instant, which no Replace changes.
REGISTER_OP("Ckpt>Pin")
    .Input("tensor: resource")
    .Input("table: resource")
    .Output("pinned_tensor: resource")
    .Output("pinned_table: resource")
    .SetShapeFn([](InferenceContext* c) {
      for (const int i : {0, 1}) {
        if (const auto* data = c->input_handle_shapes_and_types(i))
          c->set_output_handle_shapes_and_types(i, *data);
      }
      return AllScalars(c);
    });

// A number that changes whenever the resource's contents do.
REGISTER_OP("Ckpt>Version")
    .Input("resource: resource")
    .Output("version: int64")
    .SetShapeFn(AllScalars);

// The name to reload a tensor by. A packed table or a delta has its own names
// for "keys" and "values". "ids" asks it for rows that ids can index, and
// "rows" for those if it has them.
REGISTER_OP("Ckpt>SuccessorName")
    .Input("reader: resource")
    .Input("tensor_name: string")
    .Output("successor: string")
    .Attr("role: {'keys', 'values', 'ids', 'rows'}")
    .SetShapeFn(AllScalars);

}  // namespace ckpt
