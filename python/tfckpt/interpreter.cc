#include "python/tfckpt/interpreter.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>

#include "absl/cleanup/cleanup.h"
#include "tensorflow/core/platform/cpu_info.h"
#include "tensorflow/core/platform/env.h"
#include "tensorflow/core/platform/threadpool.h"

namespace ckpt {
namespace {

py::object ErrorClass(absl::StatusCode code) {
  const auto builtin = [](PyObject* type) {
    return py::reinterpret_borrow<py::object>(type);
  };
  switch (code) {
    case absl::StatusCode::kDataLoss:
      return py::module_::import("tfckpt._errors").attr("DataLossError");
    case absl::StatusCode::kResourceExhausted:
      return py::module_::import("tfckpt._errors").attr("LimitError");
    case absl::StatusCode::kNotFound:
      return builtin(PyExc_FileNotFoundError);
    case absl::StatusCode::kInvalidArgument:
      return builtin(PyExc_ValueError);
    case absl::StatusCode::kUnimplemented:
      return builtin(PyExc_NotImplementedError);
    case absl::StatusCode::kPermissionDenied:
      return builtin(PyExc_PermissionError);
    default:
      return builtin(PyExc_OSError);
  }
}

// Threads that stay awake for a moment after their work. Waking one can take a
// fifth of a short call, and such calls often follow each other.
class Helpers {
 public:
  explicit Helpers(int count)
      : pool_(tsl::Env::Default(), tsl::ThreadOptions(), "tfckpt", count,
              /*low_latency_hint=*/false) {}

  void Schedule(std::function<void()> work) {
    pool_.Schedule([this, work = std::move(work)] {
      --queued_;
      work();
      AwaitBriefly([this] { return queued_ > 0; });
    });
    ++queued_;
  }

 private:
  std::atomic<int> queued_{0};
  tsl::thread::ThreadPool pool_;
};

// Needs the GIL. Helpers are never freed, and a forked child, which has none of
// their threads, starts its own.
Workers ModuleWorkers() {
  static Helpers* current = nullptr;
  static pid_t owner = 0;
  static const int threads = tsl::port::MaxParallelism();
  if (threads <= 1) return Workers();
  if (const pid_t process = getpid(); owner != process) {
    current = new Helpers(threads - 1);
    owner = process;
  }
  return Workers(threads, [helpers = current](std::function<void()> work) {
    helpers->Schedule(std::move(work));
  });
}

// At exit, Python ends a daemon thread here by unwinding it, which would abort
// the process. Such a thread waits for the end instead.
void RetakeGil(PyThreadState* thread) {
  try {
    PyEval_RestoreThread(thread);
  } catch (...) {
    while (true) pause();
  }
}

// Leaves a handler's exception set. Only the main thread handles signals.
Status RunSignalHandlers() {
  if (syscall(SYS_gettid) != getpid()) return OkStatus();
  const py::gil_scoped_acquire gil;
  return PyErr_CheckSignals() == 0 ? OkStatus()
                                   : absl::CancelledError("interrupted");
}

py::dtype NumpyDtype(DataType dtype) {
  static auto* const known = new std::map<DataType, py::dtype>;
  if (const auto found = known->find(dtype); found != known->end())
    return found->second;
  py::dtype result = py::module_::import("tfckpt._dtypes")
                         .attr("numpy_dtype")(DtypeName(dtype));
  return (*known)[dtype] = result;
}

// NumPy puts a large array 16 bytes into a page. On AMD processors, the kernel
// copies to there at a third of its speed.
py::array NewArray(DataType dtype, const Dims& shape) {
  constexpr size_t kAlignment = 64;
  const std::vector<py::ssize_t> dims(shape.begin(), shape.end());
  const size_t bytes = NumElements(shape) * ElementSize(dtype);
  if (HoldsBytes(dtype) || bytes < 1 << 20)
    return py::array(NumpyDtype(dtype), dims);
  py::array_t<uint8_t> memory(bytes + kAlignment);
  uint8_t* start = memory.mutable_data();
  return py::array(NumpyDtype(dtype), dims,
                   start + -reinterpret_cast<uintptr_t>(start) % kAlignment,
                   memory);
}

void SetOutOfMemory(const char* message) {
  PyErr_SetString(
      py::module_::import("tfckpt._errors").attr("OutOfMemoryError").ptr(),
      message);
}

}  // namespace

void TranslateMemoryErrors() {
  py::register_local_exception_translator([](std::exception_ptr error) {
    try {
      std::rethrow_exception(error);
    } catch (const std::bad_alloc&) {
      SetOutOfMemory("out of memory");
    }
  });
}

py::str Text(std::string_view bytes) {
  PyObject* text =
      PyUnicode_DecodeUTF8(bytes.data(), bytes.size(), "surrogateescape");
  if (text == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::str>(text);
}

void Check(const Status& status, SpecialError special) {
  if (status.ok()) return;
  PyErr_SetObject(status.code() == special.code
                      ? special.type
                      : ErrorClass(status.code()).ptr(),
                  Text(status.message()).ptr());
  throw py::error_already_set();
}

void RunReleased(absl::FunctionRef<Status(const Workers&)> work,
                 SpecialError special) {
  const Workers workers = ModuleWorkers().StoppedBy(RunSignalHandlers);
  Status status;
  {
    const absl::Cleanup retake = [thread = PyEval_SaveThread()] {
      RetakeGil(thread);
    };
    status = work(workers);
  }
  if (PyErr_Occurred()) throw py::error_already_set();
  Check(status, special);
}

py::array ReadArray(DataType dtype, const Dims& shape,
                    absl::FunctionRef<Status(void*, const Workers&)> read,
                    SpecialError special) try {
  py::array array = NewArray(dtype, shape);
  std::vector<tstring> strings(HoldsBytes(dtype) ? array.size() : 0);
  void* out = HoldsBytes(dtype) ? strings.data() : array.mutable_data();
  RunReleased([&](const Workers& workers) { return read(out, workers); },
              special);
  // NumPy starts an object array as null pointers, so there is nothing to drop.
  auto** objects = static_cast<PyObject**>(array.mutable_data());
  for (size_t i = 0; i < strings.size(); ++i) {
    if (i % 4096 == 0 && PyErr_CheckSignals() != 0)
      throw py::error_already_set();
    objects[i] =
        PyBytes_FromStringAndSize(strings[i].data(), strings[i].size());
    if (objects[i] == nullptr) throw py::error_already_set();
  }
  return array;
} catch (py::error_already_set& error) {
  if (!error.matches(PyExc_MemoryError)) throw;
  SetOutOfMemory(
      ("out of memory for an array of shape " + ShapeText(shape)).c_str());
  throw py::error_already_set();
}

}  // namespace ckpt
