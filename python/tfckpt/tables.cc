#include "python/tfckpt/tables.h"

#include "cc/table/packed_index.h"

namespace ckpt {
namespace {

// Valid while `key` lives, or else what is added to `encoded`.
std::string_view KeyBytes(py::handle key, py::list& encoded) {
  Py_ssize_t size;
  if (PyUnicode_Check(key.ptr())) {
    if (const char* text = PyUnicode_AsUTF8AndSize(key.ptr(), &size))
      return {text, static_cast<size_t>(size)};
    PyErr_Clear();
    encoded.append(key.attr("encode")("utf-8", "surrogateescape"));
    key = PyList_GET_ITEM(encoded.ptr(), encoded.size() - 1);
  }
  if (!PyBytes_Check(key.ptr()))
    throw py::type_error(absl::StrCat("the table's keys are strings, not ",
                                      Py_TYPE(key.ptr())->tp_name));
  return {PyBytes_AS_STRING(key.ptr()),
          static_cast<size_t>(PyBytes_GET_SIZE(key.ptr()))};
}

}  // namespace

PyKeyIndex::PyKeyIndex(const CheckpointPtr& checkpoint) {
  RunReleased([&](const Workers& workers) -> Status {
    TF_ASSIGN_OR_RETURN(index_, OpenPackedIndex(checkpoint, workers));
    return OkStatus();
  });
}

py::array_t<int64_t> PyKeyIndex::Find(const py::object& keys) const {
  const size_t count = py::len(keys);
  // A tuple, which no other thread can change once the GIL is released.
  const py::object held =
      index_->keys().holds_strings() ? py::object(py::tuple(keys)) : keys;
  py::list encoded;
  std::vector<tstring> views;
  const void* elements;
  if (index_->keys().holds_strings()) {
    views.resize(count);
    for (size_t i = 0; i < count; ++i)
      views[i].assign_as_view(
          KeyBytes(PyTuple_GET_ITEM(held.ptr(), i), encoded));
    elements = views.data();
  } else {
    elements = held.cast<py::array>().data();
  }
  py::array_t<int64_t> rows(count);
  int64_t* out = rows.mutable_data();
  RunReleased([&](const Workers& workers) {
    return index_->FindAll(elements, count, out, workers);
  });
  return rows;
}

void DefineTables(py::module_& module) {
  py::class_<PyKeyIndex>(module, "KeyIndex", py::module_local())
      .def("find", &PyKeyIndex::Find);
}

}  // namespace ckpt
