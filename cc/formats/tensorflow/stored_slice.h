#ifndef CC_FORMATS_TENSORFLOW_STORED_SLICE_H_
#define CC_FORMATS_TENSORFLOW_STORED_SLICE_H_

// The protos that V1 and V2 checkpoints share.

#include <string>

#include "cc/catalog/entry.h"
#include "tensorflow/core/framework/tensor_shape.pb.h"
#include "tensorflow/core/framework/tensor_slice.pb.h"
#include "tensorflow/core/framework/versions.pb.h"

namespace ckpt {

Dims DimsOf(const tensorflow::TensorShapeProto& shape);

// Refuses a file that declares itself too new for this reader.
Status CheckVersion(const tensorflow::VersionDef& version);

// Sets the box of `piece`, and returns the key that its data is stored under.
StatusOr<std::string> PlaceSlice(const Entry& entry,
                                 const tensorflow::TensorSliceProto& slice,
                                 Piece& piece);

}  // namespace ckpt

#endif  // CC_FORMATS_TENSORFLOW_STORED_SLICE_H_
