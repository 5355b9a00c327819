#include "cc/io/remote_file.h"

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "absl/strings/match.h"
#include "cc/base/workers.h"
#include "tensorflow/core/platform/env.h"
#include "tensorflow/core/platform/fingerprint.h"
#include "tensorflow/core/platform/logging.h"

namespace ckpt {
namespace {

constexpr int kRequestsAtOnce = 64;

thread_local FaultWatch* current_watch = nullptr;

class RemoteFile : public File {
 public:
  RemoteFile(const std::string& path, const tsl::FileStatistics& stat,
             bool verify, std::unique_ptr<tsl::RandomAccessFile> file)
      : File(path, stat.length, stat.mtime_nsec,
             tsl::Fingerprint64(
                 absl::StrCat(stat.length, " ", stat.mtime_nsec, " ", path)),
             verify),
        file_(std::move(file)) {}

  Status Read(uint64_t offset, size_t length, char* out) const override {
    std::string_view result;
    Status status = file_->Read(offset, result, absl::MakeSpan(out, length));
    if (result.size() == length) {
      if (result.data() != out) std::memcpy(out, result.data(), length);
      return OkStatus();
    }
    if (status.ok() || absl::IsOutOfRange(status) || absl::IsNotFound(status)) {
      TF_RETURN_IF_ERROR(CheckIntact());
      status = absl::UnavailableError(
          absl::StrCat("a request gave only ", result.size(), " of ", length,
                       " bytes; try again"));
    }
    return FaultWatch::Note(status, path());
  }

  Status ReadMany(absl::Span<const ReadRequest> requests) const override {
    static std::atomic<bool> advised{false};
    if (const auto advice = ScatteredReadAdvice(path());
        requests.size() > 1 && !advice.empty() && !advised.exchange(true))
      LOG(WARNING) << advice;
    return Workers()
        .Waiting(kRequestsAtOnce)
        .ForEach(requests.size(), [&](int64_t i) {
          return Read(requests[i].offset, requests[i].size, requests[i].out);
        });
  }

  StatusOr<Revision> CurrentRevision() const override {
    tsl::FileStatistics now;
    const Status status = tsl::Env::Default()->Stat(path(), &now);
    if (absl::IsNotFound(status)) return Changed();
    TF_RETURN_IF_ERROR(FaultWatch::Note(status, path()));
    if (static_cast<uint64_t>(now.length) != size()) return Changed();
    // A later revision has no stamp, since the open file may serve an earlier.
    return now.mtime_nsec == modified_nanos()
               ? Revision{0, false, false, stamp()}
               : Revision{static_cast<uint64_t>(now.mtime_nsec) * 2 + 1, true};
  }

  // A store may give its times in whole seconds, or give none.
  bool Settle() const override {
    return modified_nanos() > 0 &&
           opened_nanos_ - modified_nanos() > 2'000'000'000;
  }

  bool remote() const override { return true; }

 private:
  const std::unique_ptr<tsl::RandomAccessFile> file_;
  const int64_t opened_nanos_ = tsl::EnvTime::NowNanos();
};

}  // namespace

StatusOr<FilePtr> OpenRemoteFile(const std::string& path, bool verify) {
  tsl::Env* env = tsl::Env::Default();
  tsl::FileStatistics stat;
  TF_RETURN_IF_ERROR(FaultWatch::Note(env->Stat(path, &stat), path));
  if (stat.is_directory)
    return InvalidArgument(Quote(path), " is not a regular file");
  std::unique_ptr<tsl::RandomAccessFile> file;
  TF_RETURN_IF_ERROR(
      FaultWatch::Note(env->NewRandomAccessFile(path, &file), path));
  return std::make_shared<RemoteFile>(path, stat, verify, std::move(file));
}

std::string_view ScatteredReadAdvice(std::string_view path) {
  if (!absl::StartsWith(path, "gs://") ||
      std::getenv("GCS_READ_CACHE_BLOCK_SIZE_MB") != nullptr)
    return "";
  return "TensorFlow's GCS client downloads 64 MiB for each scattered row. Set "
         "GCS_READ_CACHE_BLOCK_SIZE_MB=0 before TensorFlow is imported.";
}

FaultWatch::FaultWatch() : outer_(std::exchange(current_watch, this)) {}

FaultWatch::~FaultWatch() { current_watch = outer_; }

Status FaultWatch::Note(const Status& status, std::string_view path) {
  if (status.ok()) return status;
  const Status named = WithContext(status, Quote(path));
  // A store answers ResourceExhausted when it is asked too often.
  if (current_watch != nullptr && !IsLocal(path) &&
      (IsPassing(status) || absl::IsResourceExhausted(status)))
    (absl::IsPermissionDenied(status) ? current_watch->denial_
                                      : current_watch->fault_)
        .Update(named);
  return named;
}

}  // namespace ckpt
