#include "cc/io/local_output.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <future>
#include <optional>

#include "cc/io/directory.h"
#include "cc/io/draft.h"
#include "cc/io/file_times.h"
#include "cc/io/termination_guard.h"

namespace ckpt {
namespace {

namespace fs = std::filesystem;

Status LastError(const char* step) { return absl::ErrnoToStatus(errno, step); }

class LocalOutput : public AtomicFile {
 public:
  LocalOutput(std::string path, fs::perms permissions)
      : AtomicFile(std::move(path)), permissions_(permissions) {}

  ~LocalOutput() override {
    AwaitWrite().IgnoreError();
    if (!hidden_.empty()) unlink(hidden_.c_str());
    if (descriptor_ >= 0) close(descriptor_);
  }

 private:
  // Aligned writes of this size leave huge pages in the page cache, through
  // which a later mapping serves scattered rows much faster.
  static constexpr size_t kWriteBytes = 2 << 20;

  Status Open() override {
    int descriptor =
        open(DirectoryOf(path()).c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
    // Only /proc can name such a file.
    if (descriptor >= 0 && access(NameOf(descriptor).c_str(), F_OK) != 0)
      close(std::exchange(descriptor, -1));
    if (descriptor >= 0) {
      flock(descriptor, LOCK_EX);  // For when it has a draft's name.
    } else {
      descriptor = HoldDraft(TakeHiddenName());
    }
    if (descriptor < 0) return LastError("open");
    if (permissions_ != fs::perms::unknown)
      fchmod(descriptor, static_cast<mode_t>(permissions_));
    descriptor_ = descriptor;
    return OkStatus();
  }

  // Another thread hands each full buffer to the kernel, which takes as long as
  // making its bytes. So an error shows a call later.
  Status Write(std::string_view bytes) override {
    while (filling_.size() + bytes.size() >= kWriteBytes) {
      const size_t room = kWriteBytes - filling_.size();
      filling_ += bytes.substr(0, room);
      bytes.remove_prefix(room);
      TF_RETURN_IF_ERROR(AwaitWrite());
      std::swap(filling_, leaving_);
      filling_.clear();
      write_ = std::async(std::launch::async | std::launch::deferred,
                          [this] { return WriteOut(leaving_); });
    }
    filling_ += bytes;
    return OkStatus();
  }

  Status AwaitWrite() {
    if (write_.valid()) failure_.Update(write_.get());
    return failure_;
  }

  Status WriteOut(std::string_view bytes) {
    const uint64_t start = written_;
    while (!bytes.empty()) {
      const ssize_t done =
          TEMP_FAILURE_RETRY(write(descriptor_, bytes.data(), bytes.size()));
      if (done < 0) return LastError("write");
      bytes.remove_prefix(done);
      written_ += done;
    }
    // Keeps the disk busy meanwhile, so that the last sync is short.
    sync_file_range(descriptor_, start, written_ - start,
                    SYNC_FILE_RANGE_WRITE);
    return OkStatus();
  }

  Status Flush() override {
    TF_RETURN_IF_ERROR(AwaitWrite());
    TF_RETURN_IF_ERROR(WriteOut(filling_));
    if (fstat(descriptor_, &as_written_) != 0) return LastError("fstat");
    return SyncDescriptor(descriptor_);
  }

  Status Duplicate(const std::string& name) override {
    if (!Link(CurrentName(), name.c_str())) {
      std::error_code error;
      if (!fs::copy_file(CurrentName(), name, error))
        return absl::ErrnoToStatus(error.value(), "copy");
      TF_RETURN_IF_ERROR(SyncPath(name));
    }
    return SyncPath(DirectoryOf(name));
  }

  Status MoveIntoPlace() override {
    if (hidden_.empty()) {
      const std::string unnamed = CurrentName();
      if (!Link(unnamed, TakeHiddenName())) return LastError("link");
    }
    if (rename(hidden_.c_str(), path().c_str()) != 0)
      return LastError("rename");
    hidden_.clear();
    return SyncPath(DirectoryOf(path()));
  }

  uint64_t LastingStamp() const override {
    struct stat now;
    return fstat(descriptor_, &now) == 0 &&
                   Nanos(now.st_mtim) == Nanos(as_written_.st_mtim) &&
                   AwaitLastingStamp(descriptor_)
               ? StampOf(now)
               : 0;
  }

  static std::string NameOf(int descriptor) {
    return absl::StrCat("/proc/self/fd/", descriptor);
  }

  std::string CurrentName() const {
    return hidden_.empty() ? NameOf(descriptor_) : hidden_;
  }

  static bool Link(const std::string& from, const char* to) {
    return linkat(AT_FDCWD, from.c_str(), AT_FDCWD, to, AT_SYMLINK_FOLLOW) == 0;
  }

  const char* TakeHiddenName() {
    guard_.emplace();
    return (hidden_ = NewDraftPath(DirectoryOf(path()))).c_str();
  }

  const fs::perms permissions_;
  std::optional<TerminationGuard> guard_;
  std::string hidden_;
  int descriptor_ = -1;
  std::string filling_;
  // Until it is awaited, `write_` owns the next two.
  std::future<Status> write_;
  std::string leaving_;
  uint64_t written_ = 0;
  Status failure_;
  struct stat as_written_ = {};
};

}  // namespace

StatusOr<std::unique_ptr<AtomicFile>> NewLocalOutput(const std::string& path) {
  std::error_code ignored;
  const fs::file_status earlier = fs::status(path, ignored);
  // The rename must not replace a device, a pipe or a symbolic link.
  if (fs::exists(earlier) && !fs::is_regular_file(earlier))
    return InvalidArgument("cannot write ", Quote(path),
                           ": it is not a regular file");
  const std::string target = fs::canonical(path, ignored);
  return std::make_unique<LocalOutput>(target.empty() ? path : target,
                                       earlier.permissions());
}

}  // namespace ckpt
