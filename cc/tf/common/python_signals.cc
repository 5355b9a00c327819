#include "cc/tf/common/python_signals.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <memory>

namespace ckpt {

// Part of Python's stable ABI. Weak, since a C++ server has no Python.
extern "C" {
[[gnu::weak]] int Py_IsInitialized();
[[gnu::weak]] int Py_AddPendingCall(int (*call)(void*), void* argument);
[[gnu::weak]] void* PyGILState_GetThisThreadState();
[[gnu::weak]] int PyGILState_Ensure();
[[gnu::weak]] void PyGILState_Release(int state);
[[gnu::weak]] int PyErr_CheckSignals();
[[gnu::weak]] void PyErr_Fetch(void** type, void** value, void** traceback);
[[gnu::weak]] void PyErr_Restore(void* type, void* value, void* traceback);
}

namespace {

struct PythonException {
  void *type, *value, *traceback;
};

int RaiseAgain(void* pending) {
  const std::unique_ptr<PythonException> raised(
      static_cast<PythonException*>(pending));
  PyErr_Restore(raised->type, raised->value, raised->traceback);
  return -1;
}

}  // namespace

bool OnPythonMainThread() {
  return Py_IsInitialized != nullptr && Py_IsInitialized() &&
         syscall(SYS_gettid) == getpid() &&
         PyGILState_GetThisThreadState() != nullptr;
}

Status RunSignalHandlers() {
  if (!OnPythonMainThread()) return OkStatus();
  const int gil = PyGILState_Ensure();
  const bool raised = PyErr_CheckSignals() != 0;
  if (raised) {
    // TensorFlow is about to replace it with the op's own error.
    auto* pending = new PythonException;
    PyErr_Fetch(&pending->type, &pending->value, &pending->traceback);
    Py_AddPendingCall(RaiseAgain, pending);
  }
  PyGILState_Release(gil);
  return raised ? absl::CancelledError("the op was interrupted") : OkStatus();
}

}  // namespace ckpt
