#include "cc/tf/common/shape_functions.h"

namespace ckpt {

REGISTER_OP("Ckpt>WriteTextLiteral")
    .Input("path: string")
    .Input("values: dtype")
    .Attr("dtype: type")
    .SetIsStateful()
    .SetShapeFn([](InferenceContext* c) { return ScalarInputs(c, {0}); });

// The same for a stored tensor, in bounded memory.
REGISTER_OP("Ckpt>StreamTextLiteral")
    .Input("tensor: resource")
    .Input("path: string")
    .Attr("dtype: type")
    .SetShapeFn(AllScalars);

REGISTER_OP("Ckpt>ReadTextLiteral")
    .Input("path: string")
    .Output("values: dtype")
    .Attr("dtype: type")
    .SetIsStateful()
    .SetShapeFn([](InferenceContext* c) {
      c->set_output(0, c->UnknownShape());
      return ScalarInputs(c, {0});
    });

}  // namespace ckpt
