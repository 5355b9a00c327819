#ifndef CC_TF_COMMON_SHAPE_FUNCTIONS_H_
#define CC_TF_COMMON_SHAPE_FUNCTIONS_H_

#include <initializer_list>

#include "cc/base/status.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace ckpt {

using tensorflow::shape_inference::InferenceContext;
using tensorflow::shape_inference::ShapeHandle;

// Requires these inputs to be scalars.
inline Status ScalarInputs(InferenceContext* c,
                           std::initializer_list<int> inputs) {
  ShapeHandle unused;
  for (int input : inputs)
    TF_RETURN_IF_ERROR(c->WithRank(c->input(input), 0, &unused));
  return OkStatus();
}

// For an op whose inputs and outputs are all scalars.
inline Status AllScalars(InferenceContext* c) {
  for (int input = 0; input < c->num_inputs(); ++input)
    TF_RETURN_IF_ERROR(ScalarInputs(c, {input}));
  for (int output = 0; output < c->num_outputs(); ++output)
    c->set_output(output, c->Scalar());
  return OkStatus();
}

// The shape at `position` in the handle data of input 0; unknown without one.
inline ShapeHandle HandleShape(InferenceContext* c, size_t position = 0) {
  const auto* data = c->input_handle_shapes_and_types(0);
  return data != nullptr && position < data->size() ? (*data)[position].shape
                                                    : c->UnknownShape();
}

inline Status ShapeFromAttr(InferenceContext* c, const char* name,
                            ShapeHandle* shape) {
  tensorflow::PartialTensorShape partial;
  TF_RETURN_IF_ERROR(c->GetAttr(name, &partial));
  return c->MakeShapeFromPartialTensorShape(partial, shape);
}

}  // namespace ckpt

#endif  // CC_TF_COMMON_SHAPE_FUNCTIONS_H_
