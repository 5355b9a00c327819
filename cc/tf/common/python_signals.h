// An eager op runs on the thread that calls it, which keeps Python from
// handling Ctrl-C until the op lets it.
#ifndef CC_TF_COMMON_PYTHON_SIGNALS_H_
#define CC_TF_COMMON_PYTHON_SIGNALS_H_

#include "cc/base/status.h"

namespace ckpt {

// False in a program without Python.
bool OnPythonMainThread();

// On that thread, runs the handlers of signals that have arrived. If one
// raises, this is Cancelled, and _runtime/interrupts.py raises the same once
// the op returns.
Status RunSignalHandlers();

}  // namespace ckpt

#endif  // CC_TF_COMMON_PYTHON_SIGNALS_H_
