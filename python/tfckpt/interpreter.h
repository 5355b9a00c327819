#ifndef PYTHON_TFCKPT_INTERPRETER_H_
#define PYTHON_TFCKPT_INTERPRETER_H_

// Calling the core from Python: errors, the GIL, threads and arrays.

#include <string_view>

#include "absl/functional/function_ref.h"
#include "cc/base/workers.h"
#include "cc/catalog/entry.h"
#include "pybind11/numpy.h"
#include "pybind11/pybind11.h"

namespace ckpt {
namespace py = pybind11;

// Users' bytes as a str that encodes back to them.
py::str Text(std::string_view bytes);

// Raises the exception that the NumPy package has for this error, if it is one.
// `special` replaces the usual class for one code.
struct SpecialError {
  absl::StatusCode code = absl::StatusCode::kOk;
  PyObject* type = nullptr;
};
void Check(const Status& status, SpecialError special = {});

template <typename T>
T Checked(StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

// Makes std::bad_alloc a LimitError in this module.
void TranslateMemoryErrors();

// Runs `work` without the GIL, on the module's threads, and raises its error.
void RunReleased(absl::FunctionRef<Status(const Workers&)> work,
                 SpecialError special = {});

// A new array, which read(out) fills with elements as the planner gives them.
py::array ReadArray(DataType dtype, const Dims& shape,
                    absl::FunctionRef<Status(void*, const Workers&)> read,
                    SpecialError special = {});

}  // namespace ckpt

#endif  // PYTHON_TFCKPT_INTERPRETER_H_
