#include "python/tfckpt/committing.h"

#include "cc/formats/writer.h"
#include "cc/io/commit.h"
#include "cc/io/directory.h"
#include "cc/io/local_file.h"
#include "pybind11/stl.h"

namespace ckpt {
namespace {

// Owns what `make` gives, until `Close`.
template <typename T>
class Closable {
 public:
  explicit Closable(absl::FunctionRef<StatusOr<std::unique_ptr<T>>()> make) {
    RunReleased([&](const Workers&) -> Status {
      TF_ASSIGN_OR_RETURN(held_, make());
      return OkStatus();
    });
  }

  T& held() const {
    if (held_ == nullptr) throw py::value_error("it is closed");
    return *held_;
  }

  bool closed() const { return held_ == nullptr; }
  void Close() { held_.reset(); }

 private:
  std::unique_ptr<T> held_;
};

}  // namespace

void DefineCommits(py::module_& module) {
  using OpenCommit = Closable<Commit>;
  py::class_<OpenCommit>(module, "Commit")
      .def(py::init([](const std::string& folder) {
        return OpenCommit([&] { return Commit::Start(folder); });
      }))
      .def_property_readonly(
          "files", [](OpenCommit& self) { return Text(self.held().files()); })
      .def_property_readonly(
          "scratch",
          [](OpenCommit& self) { return Text(self.held().scratch()); })
      .def("finish",
           [](OpenCommit& self, const std::string& main_file,
              const std::vector<std::string>& obsolete) {
             Commit& commit = self.held();
             RunReleased([&](const Workers&) {
               return commit.Finish(main_file, obsolete);
             });
           })
      .def("close", &OpenCommit::Close);

  using Output = Closable<AtomicFile>;
  py::class_<Output>(module, "Output")
      .def(py::init([](const std::string& given) {
        return Output([&]() -> StatusOr<std::unique_ptr<AtomicFile>> {
          TF_ASSIGN_OR_RETURN(const std::string path,
                              PrepareDestination(given));
          return AtomicFile::Create(path);
        });
      }))
      .def("write",
           [](Output& self, std::string_view bytes) {
             AtomicFile& file = self.held();
             RunReleased([&](const Workers&) { return file.Append(bytes); });
           })
      .def("commit",
           [](Output& self) {
             AtomicFile& file = self.held();
             RunReleased([&](const Workers&) { return file.Commit(); });
           })
      .def_property_readonly("closed", &Output::closed)
      .def("close", &Output::Close);

  using Scratch = Closable<DraftFolder>;
  py::class_<Scratch>(module, "Scratch")
      .def(py::init([](const std::string& directory) {
        return Scratch([&]() -> StatusOr<std::unique_ptr<DraftFolder>> {
          TF_ASSIGN_OR_RETURN(const std::string path, AbsolutePath(directory));
          return DraftFolder::In(path, 0700);
        });
      }))
      .def_property_readonly(
          "path", [](Scratch& self) { return Text(self.held().path()); })
      .def("close", &Scratch::Close);

  module.def("names_in", [](const std::string& folder) {
    std::vector<std::string> paths;
    RunReleased([&](const Workers&) -> Status {
      TF_ASSIGN_OR_RETURN(const std::string path, AbsolutePath(folder));
      TF_ASSIGN_OR_RETURN(paths, Children(path));
      return OkStatus();
    });
    py::list names;
    for (const std::string& path : paths) names.append(Text(Basename(path)));
    return names;
  });
  // Its size, and as many bytes as it has from `offset`, up to `count`.
  module.def("read_part", [](const std::string& path, uint64_t offset,
                             uint64_t count) {
    uint64_t size;
    std::string bytes;
    RunReleased([&](const Workers&) -> Status {
      TF_ASSIGN_OR_RETURN(const FilePtr file, OpenFile(path, false, false));
      offset = std::min(offset, size = file->size());
      TF_ASSIGN_OR_RETURN(
          bytes, file->ReadString(offset, std::min(count, size - offset)));
      return OkStatus();
    });
    return py::make_tuple(size, py::bytes(bytes));
  });

  module.attr("DRAFT_PREFIX") = kDraftPrefix;
  module.def("is_being_served", IsBeingServed);
}

}  // namespace ckpt
