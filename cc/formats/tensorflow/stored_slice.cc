#include "cc/formats/tensorflow/stored_slice.h"

#include "absl/algorithm/container.h"
#include "tensorflow/core/util/saved_tensor_slice_util.h"

namespace ckpt {

Dims DimsOf(const tensorflow::TensorShapeProto& shape) {
  if (shape.unknown_rank()) return {-1};
  Dims dims;
  for (const auto& dim : shape.dim()) dims.push_back(dim.size());
  return dims;
}

Status CheckVersion(const tensorflow::VersionDef& version) {
  constexpr int kVersion = 1;
  if (version.min_consumer() <= kVersion &&
      !absl::c_linear_search(version.bad_consumers(), kVersion))
    return OkStatus();
  return InvalidArgument("it needs a reader newer than format version ",
                         kVersion, " (min_consumer is ", version.min_consumer(),
                         ")");
}

StatusOr<std::string> PlaceSlice(const Entry& entry,
                                 const tensorflow::TensorSliceProto& slice,
                                 Piece& piece) {
  if (static_cast<size_t>(slice.extent_size()) != entry.shape.size()) {
    return DataLoss("a slice has rank ", slice.extent_size(),
                    ", and the tensor has shape ", ShapeText(entry.shape));
  }
  for (int axis = 0; axis < slice.extent_size(); ++axis) {
    const auto& extent = slice.extent(axis);
    const bool whole = !tensorflow::TensorSlice::HasExtentLength(extent);
    const int64_t dim = entry.shape[axis], start = extent.start(),
                  length = whole ? dim : extent.length();
    if (start < 0 || length < 0 || length > dim - start) {
      return DataLoss("a slice takes ", length, " from index ", start,
                      " of axis ", axis, ", outside shape ",
                      ShapeText(entry.shape));
    }
    piece.start.push_back(start);
    piece.extent.push_back(length);
  }
  return tensorflow::checkpoint::EncodeTensorNameSlice(
      entry.name, tensorflow::TensorSlice(slice));
}

}  // namespace ckpt
