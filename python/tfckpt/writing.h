#ifndef PYTHON_TFCKPT_WRITING_H_
#define PYTHON_TFCKPT_WRITING_H_

// Streams stored tensors into new files, without the GIL. Each function calls
// progress(elements) as it goes, and takes its own reference to the checkpoint,
// which another thread may close.

#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "cc/checkpoint/checkpoint.h"
#include "cc/checkpoint/extract_plan.h"
#include "python/tfckpt/interpreter.h"

namespace ckpt {

// Calls start(elements) once it knows how many there are, which gives the
// function for progress. Returns how many tensors it wrote, and its warnings.
std::pair<size_t, std::vector<std::string>> ExtractTensors(
    CheckpointPtr checkpoint, const ExtractRequest& request,
    const std::string& destination, const py::function& start);

// Writes `header` and then the bare elements, whole or not at all.
void WriteRawTensor(CheckpointPtr checkpoint, size_t position,
                    const std::string& dtype, const std::string& header,
                    const std::string& path, const py::function& progress);

// To the file `path`, or without one to write(bytes).
void WriteTensorAsText(CheckpointPtr checkpoint, size_t position,
                       const std::optional<std::string>& path,
                       const py::function& write, const py::function& progress);

}  // namespace ckpt

#endif  // PYTHON_TFCKPT_WRITING_H_
