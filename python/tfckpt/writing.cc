#include "python/tfckpt/writing.h"

#include "cc/checkpoint/extract.h"
#include "cc/io/atomic_file.h"
#include "cc/literal/writer.h"
#include "tensorflow/core/framework/types.h"

namespace ckpt {
namespace {

Progress Calling(const py::function& progress) {
  return [&progress](int64_t count) {
    const py::gil_scoped_acquire gil;
    progress(count);
  };
}

StatusOr<Extracted> Chosen(const Checkpoint& checkpoint, size_t position,
                           std::string name, const std::string& dtype_name) {
  const Entry& entry = checkpoint.entries().at(position);
  TF_RETURN_IF_ERROR(entry.error);
  DataType dtype;
  if (!tensorflow::DataTypeFromString(dtype_name, &dtype))
    return InvalidArgument(Quote(dtype_name), " is not a TensorFlow dtype");
  return Extracted{&entry, std::move(name), dtype};
}

StatusOr<TensorStream> Reporting(const Checkpoint& checkpoint, size_t position,
                                 const std::string& dtype_name,
                                 const py::function& progress,
                                 const Workers& workers) {
  TF_ASSIGN_OR_RETURN(const Extracted chosen,
                      Chosen(checkpoint, position, "", dtype_name));
  TF_ASSIGN_OR_RETURN(TensorStream stream,
                      StreamOf(*chosen.entry, "", chosen.dtype,
                               checkpoint.options().verify, workers));
  return WithProgress(std::move(stream), Calling(progress));
}

}  // namespace

std::vector<std::string> ExtractTensors(
    CheckpointPtr checkpoint, const std::vector<ExtractedTensor>& tensors,
    const std::string& prefix, const py::function& progress) {
  std::vector<std::string> warnings;
  RunReleased([&](const Workers& workers) -> Status {
    std::vector<Extracted> chosen;
    for (const auto& [position, name, dtype] : tensors) {
      TF_ASSIGN_OR_RETURN(chosen.emplace_back(),
                          Chosen(*checkpoint, position, name, dtype));
    }
    TF_ASSIGN_OR_RETURN(warnings, Extract(*checkpoint, chosen, prefix, workers,
                                          Calling(progress)));
    return OkStatus();
  });
  return warnings;
}

void WriteRawTensor(CheckpointPtr checkpoint, size_t position,
                    const std::string& dtype, const std::string& header,
                    const std::string& path, const py::function& progress) {
  RunReleased([&](const Workers& workers) -> Status {
    TF_ASSIGN_OR_RETURN(
        const TensorStream stream,
        Reporting(*checkpoint, position, dtype, progress, workers));
    if (HoldsBytes(stream.dtype))
      return InvalidArgument("a .npy file cannot hold ", dtype,
                             " elements without pickling them; use extract");
    TF_RETURN_IF_ERROR(checkpoint->CheckNotPartOf(path));
    TF_ASSIGN_OR_RETURN(const auto file, AtomicFile::Create(path));
    TF_RETURN_IF_ERROR(file->Append(header));
    TF_RETURN_IF_ERROR(stream.scan([&](const void* elements, int64_t count) {
      return file->Append({static_cast<const char*>(elements),
                           count * ElementSize(stream.dtype)});
    }));
    return file->Commit();
  });
}

void WriteTensorAsText(CheckpointPtr checkpoint, size_t position,
                       const std::optional<std::string>& path,
                       const py::function& write,
                       const py::function& progress) {
  const std::string dtype = DtypeName(checkpoint->entries().at(position).dtype);
  RunReleased([&](const Workers& workers) -> Status {
    TF_ASSIGN_OR_RETURN(
        const TensorStream stream,
        Reporting(*checkpoint, position, dtype, progress, workers));
    if (path) {
      TF_RETURN_IF_ERROR(checkpoint->CheckNotPartOf(*path));
      return WriteLiteral(*path, stream, workers);
    }
    return FormatLiteral(stream, workers, [&](std::string_view text) {
      const py::gil_scoped_acquire gil;
      write(py::bytes(text));
      return OkStatus();
    });
  });
}

}  // namespace ckpt
