#include "cc/formats/sniff.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "cc/formats/sorted_table.h"

namespace ckpt {

StatusOr<FileKind> Sniff(const File& file) {
  if (HasTableMagic(file)) return FileKind::kV1;
  TF_ASSIGN_OR_RETURN(const std::string head,
                      file.ReadString(0, std::min<uint64_t>(file.size(), 512)));
  const std::string path = Quote(file.path());
  // A header's length has zero high bytes, and JSON follows.
  if (head.size() > 8 && head.substr(4, 4) == std::string(4, '\0') &&
      head[std::min(head.find_first_not_of(" \t\r\n", 8), head.size())] ==
          '{') {
    return FileKind::kSafetensors;
  }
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
  if (absl::StartsWith(head, "version https://git-lfs")) {
    return InvalidArgument(
        path, " is a Git LFS pointer, not the data. Run `git lfs pull`");
  }
  if (absl::EndsWith(file.path(), ".safetensors"))
    return FileKind::kSafetensors;
  if (absl::EndsWith(file.path(), "/checkpoint") ||
      absl::StrContains(head, "model_checkpoint_path"))
    return FileKind::kStateFile;
  return DataLoss(path,
                  " is not a TensorFlow checkpoint or a safetensors file, or "
                  "it is truncated");
}

}  // namespace ckpt
