#include "python/tfckpt/packing.h"

#include "cc/checkpoint/checkpoint.h"
#include "cc/formats/writer.h"
#include "cc/io/directory.h"
#include "cc/io/scratch_file.h"
#include "cc/read/stored_rows.h"
#include "cc/search/index_builder.h"
#include "cc/text/pack_files.h"
#include "pybind11/stl.h"
#include "python/tfckpt/creating.h"

namespace ckpt {
namespace {

template <typename T>
void ReadField(const py::object& request, const char* name, T& field) {
  field = request.attr(name).cast<T>();
}

std::optional<std::string> TextField(const py::object& request,
                                     const char* name) {
  const py::object text = request.attr(name);
  if (text.is_none()) return std::nullopt;
  return text.attr("encode")("utf-8", "surrogateescape").cast<std::string>();
}

PackRequest RequestOf(const py::object& given, const std::string& destination) {
  PackRequest request{Checked(AbsolutePath(destination)),
                      TextField(given, "values"), TextField(given, "keys"),
                      TextField(given, "vocabulary")};
  ReadField(given, "first_row", request.first_row);
  ReadField(given, "verify", request.verify);
  request.on_duplicate = OnDuplicateNamed(*TextField(given, "on_duplicate"));

  VocabularyOptions& reading = request.reading;
  ReadField(given, "column", reading.column);
  if (reading.column >= 0) reading.column_stop = reading.column + 1;
  reading.delimiter = *TextField(given, "delimiter");
  ReadField(given, "quoted", reading.quoted);
  ReadField(given, "skip_lines", reading.skip_lines);
  reading.on_blank = OnBlankNamed(*TextField(given, "on_blank"));
  reading.drops_blank_end = true;
  ReadField(given, "validate_utf8", reading.validate_utf8);
  reading.spill_directory = ScratchDirectoryFor(request.destination);

  if (const auto quantize = TextField(given, "quantize"))
    request.options.bits = *quantize == "int4" ? 4 : 8;
  if (const auto dtype = TextField(given, "dtype"))
    request.options.dtype = DtypeFromName(*dtype);
  return request;
}

// `queries` and `progress` must outlive the result.
IndexBuilder IndexBuilderOf(const py::object& given, bool verify,
                            std::optional<StoredRows>& queries,
                            const py::object& progress) {
  const auto metric = TextField(given, "index");
  if (!metric) return nullptr;
  if (const auto path = TextField(given, "sample_queries")) {
    RunReleased([&](const Workers& workers) -> Status {
      TF_ASSIGN_OR_RETURN(const CheckpointPtr file,
                          Checkpoint::Open(*path, {verify}, workers));
      TF_ASSIGN_OR_RETURN(const Entry* entry, file->Find(""));
      TF_RETURN_IF_ERROR(CheckHasRows(*entry));
      queries.emplace(*entry, file);
      return OkStatus();
    });
  }
  return SearchIndexBuilder(
      {MetricNamed(*metric),
       static_cast<uint64_t>(given.attr("seed").cast<int64_t>()),
       queries ? &*queries : nullptr, [&progress](double share) {
         const py::gil_scoped_acquire gil;
         progress(share);
       }});
}

// A block is an array of integers, or a pair of offsets and the text that they
// divide.
void AppendKeys(const py::handle block, Column& keys) {
  if (!keys.holds_strings()) {
    const auto integers = block.cast<py::array>();
    return Check(keys.Append(integers.data(), integers.size()));
  }
  const auto [offsets, text] =
      block.cast<std::pair<py::array_t<int64_t>, py::array>>();
  const int64_t* const starts = offsets.data();
  for (int64_t i = 1; i < offsets.size(); ++i)
    Check(keys.Add({static_cast<const char*>(text.data()) + starts[i - 1],
                    static_cast<size_t>(starts[i] - starts[i - 1])}));
}

// Reads the keys now. `source` must outlive the result.
StreamedRows StreamedRowsOf(const py::object& source,
                            const VocabularyOptions& reading) {
  StreamedRows rows;
  if (const auto key_dtype = TextField(source, "key_dtype"))
    rows.keys.emplace(DtypeFromName(*key_dtype), reading.spill_directory);
  for (const py::handle block : source.attr("key_blocks")())
    AppendKeys(block, *rows.keys);
  rows.dtype = DtypeFromName(*TextField(source, "dtype"));
  ReadField(source, "count", rows.rows);
  for (const py::handle size : source.attr("row_shape"))
    rows.row_shape.push_back(size.cast<int64_t>());
  rows.scan = [&source](ChunkVisitor visit) {
    const py::gil_scoped_acquire gil;
    for (const py::handle block : source.attr("value_blocks")()) {
      const auto array = block.cast<py::array>();
      const void* const elements = array.data();
      const int64_t count = array.size();
      RunReleased([&](const Workers&) { return visit(elements, count); });
    }
    return OkStatus();
  };
  rows.place = [&source](int64_t row) {
    const py::gil_scoped_acquire gil;
    return source.attr("place")(row).cast<std::string>();
  };
  if (rows.keys && source.attr("keys_were_text").cast<bool>()) {
    if (reading.validate_utf8) Check(rows.CheckKeysAreUtf8());
    Check(ReadAsIntegers(*rows.keys, reading.spill_directory));
  }
  return rows;
}

std::vector<std::string> Pack(const py::object& source,
                              const std::string& destination,
                              const py::object& given) {
  PackRequest request = RequestOf(given, destination);
  RunReleased([&](const Workers&) { return CheckPlainPrefix(destination); });
  std::optional<StoredRows> queries;
  const py::object progress = given.attr("progress");
  request.options.search_index =
      IndexBuilderOf(given, request.verify, queries, progress);
  std::optional<StreamedRows> rows;
  std::string path;
  if (py::isinstance<py::bytes>(source)) {
    path = source.cast<std::string>();
  } else {
    rows = StreamedRowsOf(source, request.reading);
  }
  std::vector<std::string> warnings;
  RunReleased([&](const Workers& workers) -> Status {
    TF_ASSIGN_OR_RETURN(warnings,
                        rows ? PackStreamed(*std::move(rows), request, workers)
                             : PackFiles(path, request, workers));
    return OkStatus();
  });
  return warnings;
}

}  // namespace

void DefinePacking(py::module_& module) { module.def("pack", &Pack); }

}  // namespace ckpt
