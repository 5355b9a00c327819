#include "cc/io/file.h"

#include <cstring>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "cc/io/local_file.h"
#include "tensorflow/core/platform/env.h"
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

class RemoteFile : public File {
 public:
  RemoteFile(std::string path, const tsl::FileStatistics& stat,
             std::unique_ptr<tsl::RandomAccessFile> file)
      : File(std::move(path), stat.length, stat.mtime_nsec),
        file_(std::move(file)) {}

  Status Read(uint64_t offset, size_t length, char* out) const override {
    std::string_view result;
    const Status status =
        file_->Read(offset, result, absl::MakeSpan(out, length));
    if (result.size() == length) {
      if (result.data() != out) std::memcpy(out, result.data(), length);
      return OkStatus();
    }
    if (status.ok() || absl::IsOutOfRange(status) || absl::IsNotFound(status))
      return Changed();
    return WithContext(status, Quote(path()));
  }

  StatusOr<Revision> CurrentRevision() const override {
    tsl::FileStatistics now;
    const Status status = tsl::Env::Default()->Stat(path(), &now);
    if (absl::IsNotFound(status)) return Changed();
    TF_RETURN_IF_ERROR(WithContext(status, Quote(path())));
    const bool same = static_cast<uint64_t>(now.length) == size() &&
                      now.mtime_nsec == modified_nanos();
    if (!same) return Changed();
    return Revision();
  }

  bool remote() const override { return true; }

 private:
  const std::unique_ptr<tsl::RandomAccessFile> file_;
};

StatusOr<FilePtr> OpenRemoteFile(const std::string& path) {
  tsl::Env* env = tsl::Env::Default();
  tsl::FileStatistics stat;
  TF_RETURN_IF_ERROR(WithContext(env->Stat(path, &stat), Quote(path)));
  if (stat.is_directory)
    return InvalidArgument(Quote(path), " is not a regular file");
  std::unique_ptr<tsl::RandomAccessFile> file;
  TF_RETURN_IF_ERROR(
      WithContext(env->NewRandomAccessFile(path, &file), Quote(path)));
  return std::make_shared<RemoteFile>(path, stat, std::move(file));
}

}  // namespace

StatusOr<std::string> File::ReadString(uint64_t offset, size_t length) const {
  std::string bytes(length, '\0');
  if (length > 0) TF_RETURN_IF_ERROR(Read(offset, length, bytes.data()));
  return bytes;
}

Status File::CheckIntact() const {
  TF_ASSIGN_OR_RETURN(const Revision revision, CurrentRevision());
  return revision.modified ? Changed() : OkStatus();
}

Status File::Changed() const {
  return DataLoss(Quote(path()),
                  " was changed or deleted after it was opened; open it again");
}

StatusOr<FilePtr> OpenFile(std::string_view path, bool mmap) {
  TF_ASSIGN_OR_RETURN(const std::string absolute, AbsolutePath(path));
  return IsLocal(absolute) ? OpenLocalFile(absolute, mmap)
                           : OpenRemoteFile(absolute);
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
  return absolute.string();
}

}  // namespace ckpt
