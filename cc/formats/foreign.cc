#include "cc/formats/foreign.h"

#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "cc/formats/archive.h"
#include "cc/formats/hdf5/hdf5_file.h"
#include "cc/io/unpacked.h"

namespace ckpt {
namespace {

// The first line is word2vec's header, or a token and its numbers.
bool StartsAsWordVectors(std::string_view head) {
  const size_t end = head.find('\n');
  std::vector<std::string_view> fields = absl::StrSplit(
      head.substr(0, end), absl::ByAnyChar(" \r"), absl::SkipEmpty());
  uint64_t count;
  if (end != head.npos && fields.size() == 2 &&
      absl::SimpleAtoi(fields[0], &count) &&
      absl::SimpleAtoi(fields[1], &count))
    return true;
  float value;
  // The head may end in the middle of the last number.
  return fields.size() >= 3 &&
         std::all_of(fields.begin() + 1, fields.end() - (end == head.npos),
                     [&](std::string_view field) {
                       return absl::SimpleAtof(field, &value);
                     });
}

// A ModelProto starts with a small ir_version, and a string or graph follows.
bool StartsAsOnnx(std::string_view head) {
  return head.size() > 3 && head[0] == 8 && head[1] >= 3 && head[1] < 32 &&
         absl::StrContains("\x12\x28\x3a", head[2]);
}

}  // namespace

Status RefusePyTorch(const std::string& path) {
  return InvalidArgument(
      Quote(path),
      " is a PyTorch or pickle file, which only Python can load. Load it with "
      "`state = torch.load(path, map_location=\"cpu\")`, pick its state dict "
      "if it holds more, and save that with "
      "`safetensors.torch.save_file({k: v.contiguous().clone() for k, v in "
      "state.items()}, \"model.safetensors\")`");
}

Status RefuseForeignModel(const FileHead& file) {
  const std::string& head = file.bytes;
  const std::string path = Quote(file.path());
  if (HasMemberEnding(file, "data.pkl") ||
      (head.size() > 2 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5))
    return RefusePyTorch(file.path());
  if (absl::StartsWith(head, "GGUF"))
    return InvalidArgument(
        path,
        " is a GGUF file. Convert it with `numpy.savez(\"model.npz\", "
        "**{t.name: gguf.dequantize(t.data, t.tensor_type) for t in "
        "gguf.GGUFReader(path).tensors})`");
  if (StartsAsOnnx(head))
    return InvalidArgument(
        path,
        " is an ONNX model. Convert its weights with "
        "`numpy.savez(\"model.npz\", **{t.name: onnx.numpy_helper.to_array(t) "
        "for t in onnx.load(path).graph.initializer})`");
  if (head.size() > 8 && head.substr(4, 4) == "TFL3")
    return InvalidArgument(path,
                           " is a TensorFlow Lite model. Open the model that "
                           "it was converted from");
  return OkStatus();
}

Status RefuseForeign(const FileHead& file) {
  TF_RETURN_IF_ERROR(RefuseForeignModel(file));
  const std::string& head = file.bytes;
  const std::string path = Quote(file.path());
  if (StartsAsWordVectors(head))
    return InvalidArgument(
        path,
        " holds word vectors, not a checkpoint. "
        "ckpt.VectorFileInitializer reads them, and `tfckpt pack PATH -o "
        "PREFIX` makes a table that opens here");
  if (const std::string_view compression = CompressionOf(head);
      !compression.empty())
    return InvalidArgument(path, " is compressed with ", compression,
                           ". Unpack it");
  if (StartsAsTar(head))
    return InvalidArgument(path, " is a tar archive. Unpack it");
  if (StartsAsZip(head) && !ListZip(file.file).value_or(ZipMembers()).empty())
    return InvalidArgument(path,
                           " is a zip archive with no Keras model or NumPy "
                           "array in it. Unpack it");
  if (file.file->size() > 520 &&
      file.file->ReadString(512, 8).value_or("") == kHdf5Magic)
    return WithContext(Hdf5Lacks("an HDF5 file with a user block"), path);
  return RefuseLfsPointer(*file.file);
}

}  // namespace ckpt
