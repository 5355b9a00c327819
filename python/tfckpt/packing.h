#ifndef PYTHON_TFCKPT_PACKING_H_
#define PYTHON_TFCKPT_PACKING_H_

#include "python/tfckpt/interpreter.h"

namespace ckpt {

// Defines pack(source, destination, request). The source is a path, or the
// Rows of tfckpt/_tabular/rows.py, and tfckpt/_pack.py has the Request.
void DefinePacking(py::module_& module);

}  // namespace ckpt

#endif  // PYTHON_TFCKPT_PACKING_H_
