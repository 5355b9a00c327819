#include "cc/formats/writer.h"

#include "absl/strings/match.h"
#include "cc/base/crc32c.h"
#include "cc/formats/registry.h"
#include "cc/formats/safetensors/safetensors_writer.h"
#include "cc/formats/tensorflow/v2_writer.h"
#include "cc/io/directory.h"
#include "tsl/platform/env.h"
#include "tsl/platform/path.h"

namespace ckpt {

bool IsSafetensorsPath(std::string_view path) {
  return absl::EndsWith(path, ".safetensors");
}

Status CheckPlainPrefix(std::string_view given) {
  TF_ASSIGN_OR_RETURN(const std::string prefix, AbsolutePath(given));
  for (const char* ending :
       {".csv", ".tsv", ".arrow", ".feather", ".parquet", ".pt", ".pth"}) {
    if (absl::EndsWithIgnoreCase(prefix, ending))
      return InvalidArgument(
          "cannot write ", Quote(prefix),
          " in the format that its name means. ",
          "Choose a prefix like \"out/model\", or extract to a name that ends "
          "in .safetensors or .parquet");
  }
  bool misleads = IsFile(prefix);
  for (const Format* format : RegisteredFormats())
    misleads |= format->ListedAs(prefix).has_value();
  if (!misleads || IsSafetensorsPath(prefix)) return OkStatus();
  return InvalidArgument(
      Quote(prefix),
      " names a file, but a V2 checkpoint is written under a "
      "prefix, as PREFIX.index and a data file; choose one like \"out/model\"");
}

StatusOr<std::string> PrepareDestination(std::string_view given) {
  TF_ASSIGN_OR_RETURN(const std::string path, AbsolutePath(given));
  if (absl::EndsWith(path, "/"))
    return InvalidArgument(
        "the destination is a V2 checkpoint's prefix, such as \"out/model\", "
        "not ",
        Quote(path));
  TF_RETURN_IF_ERROR(WithContext(tsl::Env::Default()->RecursivelyCreateDir(
                                     std::string(tsl::io::Dirname(path))),
                                 "cannot write " + Quote(path)));
  return path;
}

StatusOr<uint32_t> AppendNumbers(const TensorStream& tensor, AtomicFile& file) {
  const uint64_t offset = file.size();
  uint32_t crc = 0;
  TF_RETURN_IF_ERROR(tensor.scan([&](const void* elements, int64_t count) {
    const std::string_view bytes(static_cast<const char*>(elements),
                                 count * ElementSize(tensor.dtype));
    crc = ExtendCrc(crc, bytes);
    return file.Append(bytes);
  }));
  file.Note(offset, crc);
  return crc;
}

Status ClaimName(const std::string& name, std::set<std::string>& names) {
  if (name.empty())
    return InvalidArgument(
        "a checkpoint cannot hold a tensor with an empty name");
  return names.insert(name).second
             ? OkStatus()
             : InvalidArgument("the name ", Quote(name), " is given twice");
}

StatusOr<std::unique_ptr<CheckpointWriter>> CheckpointWriter::Create(
    std::string_view path, const Metadata& metadata) {
  TF_RETURN_IF_ERROR(CheckPlainPrefix(path));
  return IsSafetensorsPath(path) ? NewSafetensorsWriter(path, metadata)
                                 : NewBundleWriter(path);
}

Status CheckpointWriter::Add(const TensorStream& tensor) {
  // The stream may throw, so this is set first.
  const bool failed_before = std::exchange(failed_, true);
  TF_RETURN_IF_ERROR(ClaimName(tensor.name, names_));
  TF_RETURN_IF_ERROR(Write(tensor));
  failed_ = failed_before;
  return OkStatus();
}

Status CheckpointWriter::Commit() {
  return std::exchange(failed_, true)
             ? InvalidArgument(
                   "nothing was written, since a tensor failed before")
             : Finish();
}

Status WriteCheckpoint(std::string_view path, std::vector<TensorStream> tensors,
                       const Metadata& metadata) {
  return IsSafetensorsPath(path)
             ? WriteSafetensors(path, std::move(tensors), metadata)
             : WriteBundle(path, std::move(tensors));
}

}  // namespace ckpt
