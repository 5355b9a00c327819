#include "cc/io/atomic_file.h"

#include <filesystem>

#include "cc/io/file.h"
#include "tensorflow/core/platform/env.h"
#include "tensorflow/core/platform/path.h"
#include "tensorflow/core/platform/random.h"

namespace ckpt {
namespace fs = std::filesystem;

AtomicFile::AtomicFile() = default;

StatusOr<std::unique_ptr<AtomicFile>> AtomicFile::Create(
    std::string_view path) {
  std::unique_ptr<AtomicFile> out(new AtomicFile);
  TF_ASSIGN_OR_RETURN(out->path_, AbsolutePath(path));
  std::error_code ignored;
  const fs::file_status earlier =
      IsLocal(out->path_) ? fs::status(out->path_, ignored) : fs::file_status();
  if (fs::exists(earlier)) {
    // The rename must not replace a device, a pipe or a symbolic link.
    if (!fs::is_regular_file(earlier))
      return InvalidArgument("cannot write ", Quote(out->path_),
                             ": it is not a regular file");
    if (const fs::path target = fs::canonical(out->path_, ignored);
        !target.empty())
      out->path_ = target;
  }
  out->temporary_ = tsl::io::JoinPath(
      tsl::io::Dirname(out->path_),
      absl::StrCat(".partial-", absl::Hex(tsl::random::New64())));
  TF_RETURN_IF_ERROR(out->Describe(
      tsl::Env::Default()->NewWritableFile(out->temporary_, &out->file_)));
  if (fs::exists(earlier))
    fs::permissions(out->temporary_, earlier.permissions(), ignored);
  return out;
}

AtomicFile::~AtomicFile() {
  file_.reset();
  if (!temporary_.empty())
    tsl::Env::Default()->DeleteFile(temporary_).IgnoreError();
}

Status AtomicFile::Append(std::string_view bytes) {
  size_ += bytes.size();
  return bytes.empty() ? OkStatus() : Describe(file_->Append(bytes));
}

Status AtomicFile::Close() {
  const std::unique_ptr<tsl::WritableFile> file = std::move(file_);
  return file == nullptr ? OkStatus() : Describe(file->Close());
}

Status AtomicFile::Commit() {
  TF_RETURN_IF_ERROR(Close());
  TF_RETURN_IF_ERROR(
      Describe(tsl::Env::Default()->RenameFile(temporary_, path_)));
  temporary_.clear();
  return OkStatus();
}

Status AtomicFile::Describe(const Status& status) const {
  if (status.ok()) return status;
  // OutOfRange would end the caller's loop silently.
  return WithContext(
      absl::IsOutOfRange(status) ? PastLimit(status.message()) : status,
      "cannot write " + Quote(path_));
}

}  // namespace ckpt
