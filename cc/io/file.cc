#include "cc/io/file.h"

#include <cstring>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "cc/io/local_file.h"
#include "cc/io/remote_file.h"
#include "tensorflow/core/platform/path.h"

namespace ckpt {
namespace {

class InMemoryFile : public File {
 public:
  InMemoryFile(std::string path, std::string contents)
      : File(std::move(path), contents.size(), 0),
        contents_(std::move(contents)) {}

  Status Read(uint64_t offset, size_t length, char* out) const override {
    std::memcpy(out, contents_.data() + offset, length);
    return OkStatus();
  }
  const char* mapped() const override { return contents_.data(); }

 private:
  const std::string contents_;
};

}  // namespace

StatusOr<std::string> File::ReadString(uint64_t offset, size_t length) const {
  std::string bytes(length, '\0');
  if (length > 0) TF_RETURN_IF_ERROR(Read(offset, length, bytes.data()));
  return bytes;
}

Status File::ReadMany(absl::Span<const ReadRequest> requests) const {
  for (const ReadRequest& request : requests)
    WillNeed(request.offset, request.size);
  for (const ReadRequest& request : requests)
    TF_RETURN_IF_ERROR(Read(request.offset, request.size, request.out));
  return OkStatus();
}

Status File::CheckIntact() const {
  TF_ASSIGN_OR_RETURN(const Revision revision, CurrentRevision());
  return revision.modified ? Changed() : OkStatus();
}

Status File::Changed() const {
  return DataLoss(Quote(path()),
                  " was changed or deleted after it was opened; open it again");
}

StatusOr<FilePtr> OpenFile(std::string_view path, bool mmap, bool verify) {
  TF_ASSIGN_OR_RETURN(const std::string absolute, AbsolutePath(path));
  return IsLocal(absolute) ? OpenLocalFile(absolute, mmap, verify)
                           : OpenRemoteFile(absolute, verify);
}

FilePtr MemoryFile(std::string path, std::string contents) {
  return std::make_shared<InMemoryFile>(std::move(path), std::move(contents));
}

StatusOr<std::string> AbsolutePath(std::string_view path) {
  if (absl::ConsumePrefix(&path, "file://") &&
      absl::StartsWith(path, "localhost/"))
    path.remove_prefix(path.find('/'));
  if (path.empty()) return InvalidArgument("the path is empty");
  if (path.find('\0') != path.npos)
    return InvalidArgument("the path ", Quote(path), " holds a NUL byte");
  std::string_view scheme, host, rest;
  tsl::io::ParseURI(path, &scheme, &host, &rest);
  if (!scheme.empty()) return std::string(path);
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(path, error);
  if (error) return NotFound(Quote(path), ": ", error.message());
  // TensorFlow would take "link/.." for the folder that holds the link.
  const std::string whole = absolute.string();
  const size_t up = whole.rfind("/../");
  if (up == whole.npos) return whole;
  const std::filesystem::path folder =
      std::filesystem::canonical(whole.substr(0, up + 3), error);
  return error ? whole
               : (folder == "/" ? "" : folder.string()) + whole.substr(up + 3);
}

}  // namespace ckpt
