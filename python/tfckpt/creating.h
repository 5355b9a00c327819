#ifndef PYTHON_TFCKPT_CREATING_H_
#define PYTHON_TFCKPT_CREATING_H_

#include "python/tfckpt/interpreter.h"

namespace ckpt {

// Defines the class Writer, which takes tensors from Python one by one.
void DefineWriter(py::module_& module);

// Raises ValueError for a name that is no dtype's.
DataType DtypeFromName(const std::string& name);

}  // namespace ckpt

#endif  // PYTHON_TFCKPT_CREATING_H_
