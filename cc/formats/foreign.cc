#include "cc/formats/foreign.h"

#include "absl/strings/match.h"

namespace ckpt {

Status RefuseForeign(const FileHead& file) {
  const std::string& head = file.bytes;
  const std::string path = Quote(file.path());
  const bool zip = absl::StartsWith(head, "PK\3\4");
  if (absl::StartsWith(head, "\x89HDF") ||
      (zip && (absl::EndsWith(file.path(), ".keras") ||
               absl::StrContains(head, "keras_version")))) {
    return InvalidArgument(
        path,
        " is a Keras or HDF5 file, not a checkpoint. Load it with Keras, then "
        "write one with tf.train.Checkpoint(model=model).write(prefix) or "
        "model.export(directory)");
  }
  if (zip && !absl::StrContains(head, "data.pkl") &&
      (absl::EndsWith(file.path(), ".zip") ||
       absl::EndsWith(file.path(), ".npz"))) {
    return InvalidArgument(path,
                           " is a zip archive, not a checkpoint. Unpack it, or "
                           "save its tensors as safetensors");
  }
  if (zip ||
      (head.size() > 1 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5)) {
    return InvalidArgument(
        path,
        " is a PyTorch or pickle file, which only Python can load. Convert it "
        "with safetensors.torch.save_file(torch.load(path), "
        "\"model.safetensors\")");
  }
  return RefuseLfsPointer(*file.file);
}

}  // namespace ckpt
