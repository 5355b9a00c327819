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
#include "python/tfckpt/interpreter.h"

namespace ckpt {

// A tensor's position, new name and dtype.
using ExtractedTensor = std::tuple<size_t, std::string, std::string>;

// Returns the warnings.
std::vector<std::string> ExtractTensors(
    CheckpointPtr checkpoint, const std::vector<ExtractedTensor>& tensors,
    const std::string& prefix, const py::function& progress);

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
