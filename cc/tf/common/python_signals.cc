#include "cc/tf/common/python_signals.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <initializer_list>

namespace ckpt {

// Part of Python's stable ABI. Weak, since a C++ server has no Python.
extern "C" {
[[gnu::weak]] int Py_IsInitialized();

[[gnu::weak]] void* PyGILState_GetThisThreadState();
[[gnu::weak]] int PyGILState_Ensure();
[[gnu::weak]] void PyGILState_Release(int state);
[[gnu::weak]] int PyErr_CheckSignals();
[[gnu::weak]] void PyErr_Fetch(void** type, void** value, void** traceback);
[[gnu::weak]] void PyErr_NormalizeException(void** type, void** value,
                                            void** traceback);
[[gnu::weak]] void* PyImport_AddModule(const char* name);
[[gnu::weak]] int PyObject_SetAttrString(void* object, const char* name,
                                         void* value);
[[gnu::weak]] void Py_DecRef(void* object);
}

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
    void *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    PyObject_SetAttrString(
        PyImport_AddModule("tensorflow_ckpt_ops._runtime.interrupts"), "raised",
        value);
    for (void* reference : {type, value, traceback}) Py_DecRef(reference);
  }
  PyGILState_Release(gil);
  return raised ? absl::CancelledError("the op was interrupted") : OkStatus();
}

}  // namespace ckpt
