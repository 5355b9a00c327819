#include "cc/io/atomic_file.h"

#include "cc/io/directory.h"
#include "cc/io/draft.h"
#include "cc/io/file.h"
#include "cc/io/local_output.h"
#include "cc/io/termination_guard.h"
#include "tensorflow/core/platform/env.h"

namespace ckpt {
namespace {

class RemoteOutput : public AtomicFile {
 public:
  explicit RemoteOutput(std::string path) : AtomicFile(std::move(path)) {}

  ~RemoteOutput() override {
    file_.reset();
    if (!hidden_.empty()) env_.DeleteFile(hidden_).IgnoreError();
  }

 private:
  Status Open() override { return env_.NewWritableFile(hidden_, &file_); }
  Status Write(std::string_view bytes) override { return file_->Append(bytes); }
  Status Flush() override { return std::exchange(file_, nullptr)->Close(); }
  Status Duplicate(const std::string& path) override {
    return env_.CopyFile(hidden_, path);
  }

  Status MoveIntoPlace() override {
    TF_RETURN_IF_ERROR(env_.RenameFile(hidden_, path()));
    hidden_.clear();
    return OkStatus();
  }

  const TerminationGuard guard_;
  tsl::Env& env_ = *tsl::Env::Default();
  std::string hidden_ = NewDraftPath(DirectoryOf(path()));
  std::unique_ptr<tsl::WritableFile> file_;
};

}  // namespace

StatusOr<std::unique_ptr<AtomicFile>> AtomicFile::Create(
    std::string_view given) {
  TF_ASSIGN_OR_RETURN(const std::string path, AbsolutePath(given));
  std::unique_ptr<AtomicFile> file;
  if (IsLocal(path)) {
    TF_ASSIGN_OR_RETURN(file, NewLocalOutput(path));
  } else {
    file = std::make_unique<RemoteOutput>(path);
  }
  ClearLeftovers(DirectoryOf(file->path()));
  TF_RETURN_IF_ERROR(file->Describe(file->Open()));
  return file;
}

Status AtomicFile::Append(std::string_view bytes) {
  if (TerminationGuard::signalled())
    return absl::CancelledError("the process is ending");
  size_ += bytes.size();
  return bytes.empty() ? OkStatus() : Describe(Write(bytes));
}

Status AtomicFile::Close() {
  return std::exchange(closed_, true) ? OkStatus() : Describe(Flush());
}

Status AtomicFile::CopyTo(const std::string& path) {
  TF_RETURN_IF_ERROR(Close());
  return Describe(Duplicate(path));
}

Status AtomicFile::Commit() {
  TF_RETURN_IF_ERROR(Close());
  return Describe(MoveIntoPlace());
}

void AtomicFile::Note(uint64_t offset, uint32_t crc, Region::Kind kind) {
  if (size_ - offset >= Digest::kRememberedBytes)
    noted_.push_back({offset, size_ - offset, kind, crc});
}

void AtomicFile::Vouch() {
  const uint64_t stamp = noted_.empty() ? 0 : LastingStamp();
  for (const Region& region : noted_) Digest::Vouch(stamp, region);
}

Status AtomicFile::Describe(const Status& status) const {
  if (status.ok()) return status;
  // OutOfRange would end the caller's loop silently.
  return WithContext(
      absl::IsOutOfRange(status) ? PastLimit(status.message()) : status,
      "cannot write " + Quote(path_));
}

}  // namespace ckpt
