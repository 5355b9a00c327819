#include "python/tfckpt/writing.h"

#include "cc/checkpoint/extract.h"
#include "cc/formats/writer.h"
#include "cc/literal/writer.h"
#include "python/tfckpt/creating.h"
#include "tensorflow/core/framework/types.h"

namespace ckpt {
namespace {

Progress Calling(const py::function& progress) {
  return [&progress](int64_t count) {
    const py::gil_scoped_acquire gil;
    progress(count);
  };
}

StatusOr<TensorStream> Reporting(const Checkpoint& checkpoint, size_t position,
                                 DataType dtype, const py::function& progress,
                                 const Workers& workers) {
  TF_ASSIGN_OR_RETURN(
      TensorStream stream,
      StreamOf(checkpoint.entries().at(position), "", dtype, workers));
  return WithProgress(std::move(stream), Calling(progress));
}

}  // namespace

std::pair<size_t, std::vector<std::string>> ExtractTensors(
    CheckpointPtr checkpoint, const ExtractRequest& request,
    const std::string& destination, const py::function& start) {
  const StatusOr<std::vector<Extracted>> tensors =
      PlanExtract(*checkpoint, request, destination);
  Check(tensors.status(), {absl::StatusCode::kNotFound, PyExc_KeyError});
  int64_t work = 0;
  // Strings take two passes: their lengths come first.
  for (const Extracted& tensor : *tensors)
    work += NumElements(tensor.entry->shape) *
            (tensor.dtype == tensorflow::DT_STRING ? 2 : 1);
  const py::function progress = start(work);
  std::vector<std::string> warnings;
  RunReleased([&](const Workers& workers) -> Status {
    TF_ASSIGN_OR_RETURN(warnings, Extract(*checkpoint, *tensors, destination,
                                          workers, Calling(progress)));
    return OkStatus();
  });
  return {tensors->size(), warnings};
}

void WriteRawTensor(CheckpointPtr checkpoint, size_t position,
                    const std::string& dtype_name, const std::string& header,
                    const std::string& path, const py::function& progress) {
  const DataType dtype = DtypeFromName(dtype_name);
  RunReleased([&](const Workers& workers) -> Status {
    TF_ASSIGN_OR_RETURN(
        const TensorStream stream,
        Reporting(*checkpoint, position, dtype, progress, workers));
    if (HoldsBytes(stream.dtype))
      return InvalidArgument("a .npy file cannot hold ", dtype_name,
                             " elements without pickling them; use extract");
    TF_RETURN_IF_ERROR(checkpoint->CheckNotPartOf(path));
    TF_ASSIGN_OR_RETURN(const auto file, AtomicFile::Create(path));
    TF_RETURN_IF_ERROR(file->Append(header));
    TF_RETURN_IF_ERROR(AppendNumbers(stream, *file).status());
    TF_RETURN_IF_ERROR(file->Commit());
    file->Vouch();
    return OkStatus();
  });
}

void WriteTensorAsText(CheckpointPtr checkpoint, size_t position,
                       const std::optional<std::string>& path,
                       const py::function& write,
                       const py::function& progress) {
  const DataType dtype = checkpoint->entries().at(position).dtype;
  RunReleased([&](const Workers& workers) -> Status {
    TF_ASSIGN_OR_RETURN(
        const TensorStream stream,
        Reporting(*checkpoint, position, dtype, progress, workers));
    if (path) {
      TF_RETURN_IF_ERROR(checkpoint->CheckNotPartOf(*path));
      return WriteLiteral(*path, stream, workers);
    }
    // What is printed cannot be taken back.
    TF_RETURN_IF_ERROR(CheckFirstUse(checkpoint->entries()[position], workers));
    return FormatLiteral(stream, workers, [&](std::string_view text) {
      const py::gil_scoped_acquire gil;
      write(py::bytes(text));
      return OkStatus();
    });
  });
}

}  // namespace ckpt
