#include "python/tfckpt/creating.h"

#include "absl/cleanup/cleanup.h"
#include "cc/catalog/validate.h"
#include "cc/formats/writer.h"
#include "cc/io/scratch_file.h"
#include "pybind11/stl.h"
#include "tensorflow/core/framework/types.h"

namespace ckpt {
namespace {

class PyWriter {
 public:
  PyWriter(const std::string& path, const Metadata& metadata) {
    RunReleased([&](const Workers&) -> Status {
      TF_ASSIGN_OR_RETURN(path_, AbsolutePath(path));
      TF_ASSIGN_OR_RETURN(writer_, CheckpointWriter::Create(path_, metadata));
      return OkStatus();
    });
  }

  // next_block() gives contiguous arrays of the dtype, or lists of bytes, that
  // add up to the shape; and then None.
  void Write(const std::string& name, const std::string& dtype_name,
             const std::vector<int64_t>& shape,
             const py::function& next_block) {
    Entry checked;
    Check(SetTypeAndShape(checked, DtypeFromName(dtype_name), shape),
          {absl::StatusCode::kDataLoss, PyExc_ValueError});
    TensorStream stream{name, checked.dtype, checked.shape};
    // The blocks come only once, but the text of strings follows all lengths.
    ScratchFile text(path_, ScratchDirectoryFor(path_));
    stream.scan = [&](ChunkVisitor visit) {
      return VisitBlocks(
          next_block, stream.dtype, [&](const void* elements, int64_t count) {
            for (int64_t i = 0;
                 stream.dtype == tensorflow::DT_STRING && i < count; ++i)
              TF_RETURN_IF_ERROR(
                  text.Append(static_cast<const tstring*>(elements)[i]));
            return visit(elements, count);
          });
    };
    stream.text = [&](ByteSink sink) -> Status {
      TF_ASSIGN_OR_RETURN(const FilePtr file, text.Finish());
      return Workers().ForRanges(
          file->size(), kChunkBytes, [&](int64_t begin, int64_t end) -> Status {
            TF_ASSIGN_OR_RETURN(const std::string bytes,
                                file->ReadString(begin, end - begin));
            return sink(bytes);
          });
    };
    Use([&](CheckpointWriter& writer) { return writer.Add(stream); });
  }

  void Commit() {
    Use([](CheckpointWriter& writer) { return writer.Commit(); });
  }

  void Close() { writer_.reset(); }

 private:
  // The GIL guards `writer_` and `busy_`.
  void Use(absl::FunctionRef<Status(CheckpointWriter&)> work) {
    const std::shared_ptr<CheckpointWriter> writer = writer_;
    if (!writer) throw py::value_error("the writer is closed");
    if (std::exchange(busy_, true))
      throw py::value_error("the writer is in the middle of another tensor");
    const absl::Cleanup done = [this] { busy_ = false; };
    RunReleased([&](const Workers&) { return work(*writer); });
  }

  static Status VisitBlocks(const py::function& next_block, DataType dtype,
                            ChunkVisitor visit) {
    const py::gil_scoped_acquire gil;
    while (true) {
      // The block before is gone by now, so that only one is held.
      const py::object block = next_block();
      if (block.is_none()) return OkStatus();
      std::vector<tstring> views;
      const void* elements;
      int64_t count;
      if (HoldsBytes(dtype)) {
        for (const py::handle text : block)
          views.emplace_back().assign_as_view(text.cast<std::string_view>());
        elements = views.data(), count = views.size();
      } else {
        const auto array = block.cast<py::array>();
        elements = array.data(), count = array.nbytes() / ElementSize(dtype);
      }
      RunReleased([&](const Workers& workers) {
        return Workers().ForRanges(count, kChunkBytes / ElementSize(dtype),
                                   [&](int64_t begin, int64_t end) {
                                     TF_RETURN_IF_ERROR(workers.CheckStop());
                                     return visit(
                                         static_cast<const char*>(elements) +
                                             begin * ElementSize(dtype),
                                         end - begin);
                                   });
      });
    }
  }

  std::string path_;
  std::shared_ptr<CheckpointWriter> writer_;
  bool busy_ = false;
};

}  // namespace

DataType DtypeFromName(const std::string& name) {
  DataType dtype;
  if (!tensorflow::DataTypeFromString(name, &dtype))
    Check(InvalidArgument(Quote(name), " is not a TensorFlow dtype"));
  return dtype;
}

void DefineWriter(py::module_& module) {
  py::class_<PyWriter>(module, "Writer", py::module_local())
      .def(py::init<const std::string&, const Metadata&>())
      .def("write", &PyWriter::Write)
      .def("commit", &PyWriter::Commit)
      .def("close", &PyWriter::Close);
}

}  // namespace ckpt
