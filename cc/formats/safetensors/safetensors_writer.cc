#include "cc/formats/safetensors/safetensors_writer.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "cc/formats/safetensors/safetensors.h"
#include "cc/io/atomic_file.h"
#include "cc/io/scratch_file.h"

namespace ckpt {
namespace {

uint64_t BytesOf(const TensorStream& tensor) {
  return NumElements(tensor.shape) * ElementSize(tensor.dtype);
}

Status CheckSafetensorsHolds(const TensorStream& tensor) {
  if (SafetensorsName(tensor.dtype).empty())
    return InvalidArgument("safetensors cannot hold ", Quote(tensor.name),
                           ", which is ", DtypeName(tensor.dtype),
                           "; leave it out, or write a V2 checkpoint");
  return IsUtf8(tensor.name) && tensor.name != "__metadata__"
             ? OkStatus()
             : InvalidArgument("safetensors cannot hold the name ",
                               Quote(tensor.name));
}

std::string JsonString(std::string_view text) {
  std::string json = "\"";
  for (const unsigned char c : text)
    json += c < ' ' || c == '"' || c == '\\' ? absl::StrFormat("\\u%04x", c)
                                             : std::string(1, c);
  return json + '"';
}

std::string SafetensorsHeader(const std::vector<TensorStream>& tensors,
                              const Metadata& metadata) {
  std::vector<std::string> pairs;
  for (const auto& [key, value] : metadata)
    pairs.push_back(JsonString(key) + ":" + JsonString(value));
  std::string json = "{";
  if (!pairs.empty())
    absl::StrAppend(&json, "\"__metadata__\":{", absl::StrJoin(pairs, ","),
                    "}");
  uint64_t offset = 0;
  for (const TensorStream& tensor : tensors) {
    absl::StrAppend(&json, json.size() > 1 ? "," : "", JsonString(tensor.name));
    const uint64_t begin = std::exchange(offset, offset + BytesOf(tensor));
    absl::StrAppend(&json, ":{\"dtype\":\"", SafetensorsName(tensor.dtype),
                    "\",\"shape\":[", absl::StrJoin(tensor.shape, ","),
                    "],\"data_offsets\":[", begin, ",", offset, "]}");
  }
  json += '}';
  // The data then starts on a cache line.
  json.append(-(json.size() + 8) % 64, ' ');
  const uint64_t size = json.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size) + json;
}

class SafetensorsWriter : public CheckpointWriter {
 public:
  SafetensorsWriter(const std::string& path, const Metadata& metadata)
      : path_(path),
        metadata_(metadata),
        scratch_(path, ScratchDirectoryFor(path)) {}

 private:
  Status Write(const TensorStream& tensor) override {
    TF_RETURN_IF_ERROR(CheckSafetensorsHolds(tensor));
    TF_RETURN_IF_ERROR(tensor.scan([&](const void* elements, int64_t count) {
      return scratch_.Append({static_cast<const char*>(elements),
                              count * ElementSize(tensor.dtype)});
    }));
    const uint64_t begin = std::exchange(size_, size_ + BytesOf(tensor));
    const auto scan = [this, begin, count = NumElements(tensor.shape),
                       size = ElementSize(tensor.dtype)](ChunkVisitor visit) {
      return Workers().ForRanges(
          count, kChunkBytes / size, [&](int64_t first, int64_t end) -> Status {
            TF_ASSIGN_OR_RETURN(
                const std::string bytes,
                kept_->ReadString(begin + first * size, (end - first) * size));
            return visit(bytes.data(), end - first);
          });
    };
    tensors_.push_back({tensor.name, tensor.dtype, tensor.shape, scan});
    return OkStatus();
  }

  Status Finish() override {
    TF_ASSIGN_OR_RETURN(kept_, scratch_.Finish());
    return WriteSafetensors(path_, tensors_, metadata_);
  }

  const std::string path_;
  const Metadata metadata_;
  ScratchFile scratch_;
  uint64_t size_ = 0;
  FilePtr kept_;
  std::vector<TensorStream> tensors_;
};

}  // namespace

Status WriteSafetensors(std::string_view given,
                        std::vector<TensorStream> tensors,
                        const Metadata& metadata) {
  std::set<std::string> names;
  for (const TensorStream& tensor : tensors) {
    TF_RETURN_IF_ERROR(ClaimName(tensor.name, names));
    TF_RETURN_IF_ERROR(CheckSafetensorsHolds(tensor));
  }
  // The format has no padding, so only this order aligns every tensor.
  std::stable_sort(tensors.begin(), tensors.end(),
                   [](const auto& a, const auto& b) {
                     return ElementSize(a.dtype) > ElementSize(b.dtype);
                   });
  TF_ASSIGN_OR_RETURN(const std::string path, PrepareDestination(given));
  TF_ASSIGN_OR_RETURN(const auto file, AtomicFile::Create(path));
  TF_RETURN_IF_ERROR(file->Append(SafetensorsHeader(tensors, metadata)));
  for (const TensorStream& tensor : tensors)
    TF_RETURN_IF_ERROR(AppendNumbers(tensor, *file).status());
  TF_RETURN_IF_ERROR(file->Commit());
  file->Vouch();
  return OkStatus();
}

StatusOr<std::unique_ptr<CheckpointWriter>> NewSafetensorsWriter(
    std::string_view given, const Metadata& metadata) {
  TF_ASSIGN_OR_RETURN(const std::string path, PrepareDestination(given));
  return std::make_unique<SafetensorsWriter>(path, metadata);
}

}  // namespace ckpt
