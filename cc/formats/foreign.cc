#include "cc/formats/foreign.h"

#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "cc/base/fields.h"
#include "cc/formats/hdf5/hdf5_file.h"
#include "cc/io/unpacked.h"
#include "cc/io/zip.h"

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

// Before 2017 it had no mark, and started with twelve settings as int32.
bool StartsAsFastText(std::string_view head) {
  if (absl::StartsWith(head, "\xba\x16\x4f\x2f")) return true;
  Fields settings(head);
  // From the width to the kinds of loss and of model.
  for (const uint64_t most :
       {1 << 14, 1 << 10, 1 << 20, 1 << 20, 1 << 10, 16, 3, 3}) {
    if (settings.Number(4) - 1 >= most) return false;
  }
  return true;
}

Status RefusePickle(std::string_view head, const std::string& path) {
  // The number that torch.save used to pickle first.
  if (absl::StrContains(head.substr(0, 32), "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8"))
    return InvalidArgument(
        path,
        " is in the format of PyTorch 1.5 and before. Convert it with "
        "`torch.save(torch.load(path, map_location=\"cpu\"), \"weights.pt\")`");
  if (absl::StrContains(head.substr(0, 48), "gensim."))
    return InvalidArgument(
        path,
        " is gensim's own file, a pickle that only gensim can load. If you "
        "trust it, write its vectors with `getattr(model := "
        "gensim.utils.SaveLoad.load(path), \"wv\", "
        "model).save_word2vec_format(\"vectors.bin\", binary=True)`, and pack "
        "those");
  return InvalidArgument(path,
                         " is a pickle, which only Python can load. If you "
                         "trust it, load it, and write its arrays with "
                         "numpy.savez, or a DataFrame with to_parquet");
}

// Empty unless it is a table of rows from another tool.
std::string_view KindOfTable(const FileHead& file) {
  if (absl::StartsWith(file.bytes, "PAR1")) return "a Parquet file";
  for (const char* mark : {"ARROW1", "FEA1", "\xff\xff\xff\xff"}) {
    if (absl::StartsWith(file.bytes, mark)) return "an Arrow file";
  }
  const std::string_view name = absl::StripSuffix(file.path(), ".gz");
  return absl::EndsWithIgnoreCase(name, ".csv")   ? "a CSV file"
         : absl::EndsWithIgnoreCase(name, ".tsv") ? "a TSV file"
                                                  : "";
}

}  // namespace

Status RefuseForeignModel(const FileHead& file) {
  const std::string& head = file.bytes;
  const std::string path = Quote(file.path());
  if (head.size() > 2 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5)
    return RefusePickle(head, path);
  if (StartsAsFastText(head))
    return InvalidArgument(
        path,
        " is a fastText model. Pack the .vec file that came with it, or write "
        "one with `gensim.models.fasttext.load_facebook_vectors(path)"
        ".save_word2vec_format(\"vectors.vec\")`");
  if (absl::StartsWith(head, "GGUF") && absl::StrContains(head, '\0'))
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
  if (head.size() > 8 && head[3] == 0 && head.substr(4, 4) == "TFL3")
    return InvalidArgument(path,
                           " is a TensorFlow Lite model. Open the model that "
                           "it was converted from");
  return OkStatus();
}

Status RefuseForeign(const FileHead& file) {
  TF_RETURN_IF_ERROR(RefuseForeignModel(file));
  const std::string& head = file.bytes;
  const std::string path = Quote(file.path());
  if (const std::string_view kind = KindOfTable(file);
      !kind.empty() && RefuseLfsPointer(*file.file).ok())
    return InvalidArgument(path, " is ", kind,
                           ", not a checkpoint. `tfckpt pack PATH -o PREFIX` "
                           "makes a table that opens here");
  if (StartsAsWordVectors(head))
    return InvalidArgument(
        path,
        " holds word vectors, not a checkpoint. `tfckpt pack PATH -o "
        "PREFIX` makes a table that opens here");
  if (const std::string_view compression = CompressionOf(head);
      !compression.empty())
    return InvalidArgument(path, " is compressed with ", compression,
                           ". Unpack it");
  if (StartsAsTar(head))
    return InvalidArgument(path, " is a tar archive. Unpack it");
  if (StartsAsZip(head) && !ListZip(file.file).value_or(ZipMembers()).empty())
    return InvalidArgument(path,
                           " is a zip archive, but no file of Keras, NumPy or "
                           "PyTorch. Unpack it");
  if (file.file->size() > 520 &&
      file.file->ReadString(512, 8).value_or("") == kHdf5Magic)
    return WithContext(Hdf5Lacks("an HDF5 file with a user block"), path);
  return RefuseLfsPointer(*file.file);
}

}  // namespace ckpt
