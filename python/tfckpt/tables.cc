#include "python/tfckpt/tables.h"

#include "cc/read/stored_rows.h"
#include "cc/search/index_builder.h"
#include "cc/table/packed_index.h"
#include "cc/text/pack_files.h"
#include "pybind11/stl.h"
#include "python/tfckpt/creating.h"

namespace ckpt {
namespace {

using MaybeText = std::optional<std::string>;

// The metric, the seed, the path of sample queries, and progress(share).
using IndexArguments =
    std::tuple<std::string, int64_t, MaybeText, py::function>;

StatusOr<IndexBuilder> IndexBuilderOf(const IndexArguments& arguments,
                                      bool verify,
                                      std::optional<StoredRows>& queries,
                                      const Workers& workers) {
  const auto& [metric, seed, path, progress] = arguments;
  if (path) {
    TF_ASSIGN_OR_RETURN(const CheckpointPtr file,
                        Checkpoint::Open(*path, {verify}, workers));
    TF_ASSIGN_OR_RETURN(const Entry* entry, file->Find(""));
    TF_RETURN_IF_ERROR(CheckHasRows(*entry));
    queries.emplace(*entry, file);
  }
  return SearchIndexBuilder({MetricNamed(metric), static_cast<uint64_t>(seed),
                             queries ? &*queries : nullptr,
                             [&report = progress](double share) {
                               const py::gil_scoped_acquire gil;
                               report(share);
                             }});
}

std::vector<std::string> Pack(const std::string& source,
                              const std::string& destination, MaybeText values,
                              MaybeText keys, MaybeText vocabulary,
                              std::optional<int64_t> first_row, MaybeText dtype,
                              int bits, const std::string& on_duplicate,
                              bool validate_utf8, bool verify,
                              const std::optional<IndexArguments>& index) {
  PackRequest request{source,        values,    keys,
                      vocabulary,    first_row, OnDuplicateNamed(on_duplicate),
                      validate_utf8, verify};
  request.options.bits = bits;
  if (dtype) request.options.dtype = DtypeFromName(*dtype);
  std::vector<std::string> warnings;
  RunReleased([&](const Workers& workers) -> Status {
    std::optional<StoredRows> queries;
    if (index) {
      TF_ASSIGN_OR_RETURN(request.options.search_index,
                          IndexBuilderOf(*index, verify, queries, workers));
    }
    TF_ASSIGN_OR_RETURN(warnings, PackFiles(request, destination, workers));
    return OkStatus();
  });
  return warnings;
}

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
  module.def("pack", &Pack);
}

}  // namespace ckpt
