#ifndef PYTHON_TFCKPT_COMMITTING_H_
#define PYTHON_TFCKPT_COMMITTING_H_

#include "python/tfckpt/interpreter.h"

namespace ckpt {

// Adds Commit, Scratch and is_being_served to the module.
void DefineCommits(py::module_& module);

}  // namespace ckpt

#endif  // PYTHON_TFCKPT_COMMITTING_H_
