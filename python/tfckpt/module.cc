// tfckpt._native. A tensor is addressed by its position in the sorted catalog.

#include <optional>

#include "absl/cleanup/cleanup.h"
#include "cc/checkpoint/candidates.h"
#include "cc/checkpoint/delta.h"
#include "cc/io/directory.h"
#include "cc/read/scan.h"
#include "cc/read/stored_rows.h"
#include "cc/read/subscript.h"
#include "cc/table/packed_index.h"
#include "pybind11/stl.h"
#include "python/tfckpt/committing.h"
#include "python/tfckpt/creating.h"
#include "python/tfckpt/interpreter.h"
#include "python/tfckpt/packing.h"
#include "python/tfckpt/serving.h"
#include "python/tfckpt/tables.h"
#include "python/tfckpt/writing.h"

namespace ckpt {
namespace {

using Ids = py::array_t<int64_t, py::array::c_style>;
using Bounds = std::vector<int64_t>;

// Raises IndexError for a bad subscript, but not for the entry's own error.
void CheckSubscript(const Entry& entry, const Status& status) {
  if (status == entry.error) return Check(status);
  Check(status, {absl::StatusCode::kInvalidArgument, PyExc_IndexError});
}

template <typename Sequence>
Sequence ShapeAs(const Dims& dims) {
  Sequence shape(dims.size());
  for (size_t axis = 0; axis < dims.size(); ++axis) shape[axis] = dims[axis];
  return shape;
}

Subscript Resolve(const Entry& entry, const std::string& kinds,
                  absl::Span<const int64_t> bounds) {
  StatusOr<Subscript> subscript = ResolveSubscript(entry, kinds, bounds);
  CheckSubscript(entry, subscript.status());
  return *std::move(subscript);
}

// A Python iterator over the flat chunks of a selection.
struct ChunkIterator {
  py::array Next() {
    if (std::exchange(reading, true))
      throw py::value_error("another thread is already using this iterator");
    const absl::Cleanup done = [this] { reading = false; };
    int64_t size;
    RunReleased([&](const Workers&) {
      size = scanner.PlanNext();
      return OkStatus();
    });
    if (size == 0) throw py::stop_iteration();
    return ReadArray(dtype, {size}, [&](void* out, const Workers& workers) {
      return scanner.ReadNext(out, workers);
    });
  }

  CheckpointPtr checkpoint;
  DataType dtype;
  Scanner scanner;
  bool reading = false;  // Guarded by the GIL.
};

// The GIL guards `checkpoint_`. Each call takes its own reference before it
// lets go of the GIL, so closing is safe while other threads read.
class PyCheckpoint {
 public:
  PyCheckpoint(const std::string& path, bool verify, bool mmap,
               const std::string& fingerprint) {
    RunReleased(
        [&](const Workers& workers) -> Status {
          TF_ASSIGN_OR_RETURN(
              checkpoint_,
              Checkpoint::Open(path, {verify, mmap, fingerprint}, workers));
          return OkStatus();
        },
        fingerprint.empty()
            ? SpecialError()
            : SpecialError{absl::StatusCode::kFailedPrecondition,
                           PyExc_ValueError});
  }

  // A pickle opens the same files again, through the loader.
  py::tuple Reduce() const {
    const CheckpointPtr held = Open();
    std::string fingerprint;
    RunReleased([&](const Workers& workers) -> Status {
      TF_ASSIGN_OR_RETURN(fingerprint, held->Fingerprint(workers));
      return OkStatus();
    });
    return py::make_tuple(
        py::module_::import("tfckpt._loader").attr("open_native"),
        py::make_tuple(py::bytes(held->path()), held->options().verify,
                       held->options().mmap, fingerprint));
  }

  void Close() { checkpoint_.reset(); }
  py::str path() const { return Text(Open()->path()); }
  size_t size() const { return Open()->entries().size(); }
  bool Contains(const std::string& name) const {
    return Checked(Open()->Contains(name));
  }

  size_t Find(const std::string& name) const {
    const StatusOr<const Entry*> entry = Open()->Find(name);
    Check(entry.status(), {absl::StatusCode::kNotFound, PyExc_KeyError});
    return *entry - checkpoint_->entries().data();
  }

  std::optional<size_t> FindKey(const std::string& key) const {
    const Entry* entry = Open()->FindKey(key);
    return entry == nullptr
               ? std::nullopt
               : std::optional<size_t>(entry - checkpoint_->entries().data());
  }

  py::list Keys() const {
    py::list keys;
    for (const Entry& entry : Open()->entries()) keys.append(Text(entry.name));
    return keys;
  }

  py::dict Shapes() const {
    // The collector would go over the lists again and again as they pile up.
    const absl::Cleanup resume = [collecting = PyGC_Disable()] {
      if (collecting) PyGC_Enable();
    };
    py::dict shapes;
    for (const Entry& entry : Open()->entries())
      shapes[Text(entry.name)] = ShapeAs<py::list>(entry.shape);
    return shapes;
  }

  py::tuple Describe(size_t position) const {
    const Entry& entry = At(position);
    const bool typed = entry.dtype != tensorflow::DT_INVALID;
    return py::make_tuple(
        Text(entry.name),
        typed ? py::object(py::str(DtypeName(entry.dtype))) : py::none(),
        ShapeAs<py::tuple>(entry.shape), StoredBytes(entry));
  }

  py::str VariableName(size_t position) const {
    return Text(Checked(Open()->variable_names())->NameOf(At(position)));
  }

  void CheckReadable(size_t position) const { Check(At(position).error); }

  std::string_view FormatName() const { return Open()->format().name; }
  // None unless it is one.
  py::object Delta() const {
    const CheckpointPtr checkpoint = Open();
    const DeltaLayout* delta = DeltaOf(checkpoint.get());
    if (delta == nullptr) return py::none();
    uint64_t bytes = 0;
    for (const auto& [path, file] : checkpoint->files()) {
      if (!delta->base || delta->base->files().count(path) == 0)
        bytes += file->size();
    }
    py::dict facts;
    facts["base"] =
        delta->base ? py::object(Text(delta->base->path())) : py::none();
    facts["deltas_below"] = DeltasIn(*checkpoint) - 1;
    facts["changed"] = delta->changed;
    facts["added"] = delta->parts.keys->shape[0] - delta->changed;
    facts["removed"] = delta->removed.size();
    facts["bytes"] = bytes;
    return facts;
  }

  // Of a delta, without its base.
  void VerifyOwnParts() const {
    const CheckpointPtr checkpoint = Open();
    RunReleased([&](const Workers& workers) {
      for (size_t i = 0;
           DeltaOf(checkpoint.get()) && i < checkpoint->packed()->parts.size();
           ++i)
        TF_RETURN_IF_ERROR(
            ckpt::Verify(checkpoint->packed()->parts[i], workers));
      return OkStatus();
    });
  }

  Metadata GetMetadata() const { return Open()->metadata(); }
  bool HasChecksums() const { return Open()->has_checksums(); }

  py::tuple SliceShape(size_t position, const std::string& kinds,
                       const Bounds& bounds) const {
    return ShapeAs<py::tuple>(Resolve(At(position), kinds, bounds).shape);
  }

  py::array Slice(size_t position, const std::string& kinds,
                  const Bounds& bounds) const {
    const CheckpointPtr held = Open();
    const Entry& entry = At(position);
    const Subscript subscript = Resolve(entry, kinds, bounds);
    return ReadArray(
        entry.dtype, subscript.shape, [&](void* out, const Workers& workers) {
          return ReadSlice(entry, subscript.selection, out, workers);
        });
  }

  py::array GatherRows(size_t position, const Ids& ids) const {
    const CheckpointPtr held = Open();
    const Entry& entry = At(position);
    CheckSubscript(entry, CheckRowsStored(entry, {}));
    // A copy, since another thread may change the array once it has been
    // checked.
    std::vector<int64_t> rows(ids.data(), ids.data() + ids.size());
    for (int64_t& row : rows) {
      if (row < -entry.shape[0] || row >= entry.shape[0])
        CheckSubscript(
            entry, About(entry, InvalidArgument(
                                    "index ", row,
                                    " is out of bounds for axis 0 with size ",
                                    entry.shape[0])));
      if (row < 0) row += entry.shape[0];
    }
    Check(CheckRowsStored(entry, rows));
    Dims shape(ids.shape(), ids.shape() + ids.ndim());
    shape.insert(shape.end(), entry.shape.begin() + 1, entry.shape.end());
    return ReadArray(entry.dtype, shape,
                     [&](void* out, const Workers& workers) {
                       return StoredRows(entry).Gather(rows, out, workers);
                     });
  }

  py::array PoolRows(size_t position, const Ids& ids, std::optional<Ids> splits,
                     int64_t bags, const std::optional<py::array>& weights,
                     const std::string& combiner,
                     const std::string& dtype) const {
    const CheckpointPtr held = Open();
    return PoolEntry(At(position), ids, std::move(splits), bags, weights,
                     combiner, dtype);
  }

  py::tuple BestRows(size_t position, const py::array& queries, int64_t k,
                     const std::string& metric, const Filters& filters,
                     float recall) const {
    const CheckpointPtr held = Open();
    return SearchEntry(At(position), queries, k, metric, filters, recall);
  }

  ChunkIterator Chunks(size_t position, const std::string& kinds,
                       const Bounds& bounds,
                       std::optional<int64_t> max_elements,
                       bool checked_at_end) const {
    const Entry& entry = At(position);
    const Selection selection = Resolve(entry, kinds, bounds).selection;
    return {Open(), entry.dtype,
            Scanner(entry, selection, max_elements,
                    checked_at_end ? CheckTime::kAtEnd : CheckTime::kAtStart)};
  }

  PyKeyIndex Index() const { return PyKeyIndex(CheckpointPtr(Open())); }

  void VerifyAll() const {
    const CheckpointPtr held = Open();
    RunReleased(
        [&](const Workers& workers) { return VerifyWithIndex(held, workers); });
  }

  // The message for each damaged part that is no tensor.
  py::dict DamagedParts() const {
    const CheckpointPtr held = Open();
    std::map<std::string, Status> damaged;
    RunReleased([&](const Workers& workers) -> Status {
      TF_ASSIGN_OR_RETURN(damaged, VerifyPartsAndIndex(held, workers));
      return OkStatus();
    });
    py::dict messages;
    for (const auto& [name, error] : damaged)
      messages[Text(name)] = Text(error.message());
    return messages;
  }

  auto Extract(const std::vector<std::string>& names,
               std::vector<std::string> exclude, bool without_optimizer,
               std::vector<std::pair<std::string, std::string>> rename,
               const std::optional<std::string>& dtype,
               const std::string& destination,
               const py::function& start) const {
    ExtractRequest request{{},
                           names.empty(),
                           std::move(exclude),
                           without_optimizer,
                           std::move(rename)};
    for (const std::string& name : names)
      request.wanted.emplace_back(name, name);
    if (dtype) request.dtype = DtypeFromName(*dtype);
    return ExtractTensors(Open(), request, destination, start);
  }

  void WriteRaw(size_t position, const std::string& dtype,
                const std::string& header, const std::string& path,
                const py::function& progress) const {
    WriteRawTensor(Open(), position, dtype, header, path, progress);
  }

  void WriteTextLiteral(size_t position, const std::optional<std::string>& path,
                        const py::function& write,
                        const py::function& progress) const {
    WriteTensorAsText(Open(), position, path, write, progress);
  }

 private:
  const CheckpointPtr& Open() const {
    if (!checkpoint_) throw py::value_error("the checkpoint is closed");
    return checkpoint_;
  }

  const Entry& At(size_t position) const {
    return Open()->entries().at(position);
  }

  CheckpointPtr checkpoint_;
};

// The checkpoints that a directory holds side by side, by their main files.
py::list CheckpointsIn(const std::string& directory) {
  Candidates found;
  RunReleased([&](const Workers&) -> Status {
    TF_ASSIGN_OR_RETURN(const std::string path, AbsolutePath(directory));
    TF_ASSIGN_OR_RETURN(const auto children, Children(path));
    found =
        BestCandidates(children, RegisteredFormats()).value_or(Candidates());
    for (const std::string& child : children) {
      if (IsDirectory(child) && Locate(child).ok())
        found.emplace(child, nullptr);
    }
    return OkStatus();
  });
  py::list paths;
  for (const auto& [path, format] : found) paths.append(Text(path));
  return paths;
}

PYBIND11_MODULE(_native, module) {
  module.def("checkpoints_in", &CheckpointsIn);
  TranslateMemoryErrors();
  DefineWriter(module);
  DefineCommits(module);
  DefineTables(module);
  DefinePacking(module);
  py::class_<ChunkIterator>(module, "ChunkIterator", py::module_local())
      .def("__iter__", [](py::object self) { return self; })
      .def("__next__", &ChunkIterator::Next);
  py::class_<PyCheckpoint>(module, "Checkpoint", py::module_local())
      .def(py::init<const std::string&, bool, bool, const std::string&>())
      .def("__reduce__", &PyCheckpoint::Reduce)
      .def("close", &PyCheckpoint::Close)
      .def("path", &PyCheckpoint::path)
      .def("size", &PyCheckpoint::size)
      .def("contains", &PyCheckpoint::Contains)
      .def("find", &PyCheckpoint::Find)
      .def("find_key", &PyCheckpoint::FindKey)
      .def("keys", &PyCheckpoint::Keys)
      .def("shapes", &PyCheckpoint::Shapes)
      .def("describe", &PyCheckpoint::Describe)
      .def("variable_name", &PyCheckpoint::VariableName)
      .def("check_readable", &PyCheckpoint::CheckReadable)
      .def("format_name", &PyCheckpoint::FormatName)
      .def("delta", &PyCheckpoint::Delta)
      .def("verify_own_parts", &PyCheckpoint::VerifyOwnParts)
      .def("metadata", &PyCheckpoint::GetMetadata)
      .def("has_checksums", &PyCheckpoint::HasChecksums)
      .def("slice_shape", &PyCheckpoint::SliceShape)
      .def("slice", &PyCheckpoint::Slice)
      .def("gather", &PyCheckpoint::GatherRows)
      .def("pool", &PyCheckpoint::PoolRows)
      .def("top_k", &PyCheckpoint::BestRows)
      .def("chunks", &PyCheckpoint::Chunks)
      .def("key_index", &PyCheckpoint::Index)
      .def("verify", &PyCheckpoint::VerifyAll)
      .def("damaged_parts", &PyCheckpoint::DamagedParts)
      .def("extract", &PyCheckpoint::Extract)
      .def("write_raw", &PyCheckpoint::WriteRaw)
      .def("write_text_literal", &PyCheckpoint::WriteTextLiteral);
}

}  // namespace
}  // namespace ckpt
