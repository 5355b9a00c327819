#include "cc/testing/test_file_system.h"

#include <chrono>
#include <map>
#include <mutex>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "tensorflow/core/platform/env.h"
#include "tensorflow/core/platform/file_system_helper.h"

namespace ckpt {
namespace {

using absl::Status;

struct Fault {
  std::string kind;
  std::string path_part;
  absl::StatusCode code;
  int64_t after;
  int64_t times;
};

struct Controls {
  std::mutex mutex;
  std::chrono::microseconds latency{0};
  std::vector<Fault> faults;
  std::map<std::string, int64_t> counts;
  int64_t in_flight = 0;
};

Controls& controls = *new Controls;

void Count(const char* name, int64_t amount) {
  std::lock_guard lock(controls.mutex);
  controls.counts[name] += amount;
}

// Counts a request, waits for its latency, and returns its fault.
Status Request(const char* kind, std::string_view path,
               bool* cut_short = nullptr) {
  std::unique_lock lock(controls.mutex);
  ++controls.counts[kind];
  int64_t& most = controls.counts["most_at_once"];
  most = std::max(most, ++controls.in_flight);
  const auto latency = controls.latency;
  lock.unlock();
  std::this_thread::sleep_for(latency);
  lock.lock();
  --controls.in_flight;
  for (Fault& fault : controls.faults) {
    if ((!fault.kind.empty() && fault.kind != kind) ||
        !absl::StrContains(path, fault.path_part) || fault.after-- > 0 ||
        fault.times-- <= 0)
      continue;
    if (cut_short != nullptr) *cut_short = true;
    return Status(fault.code, absl::StrCat("an injected fault of ", kind));
  }
  return absl::OkStatus();
}

tsl::Env* Local() { return tsl::Env::Default(); }

std::string LocalPath(std::string_view path) {
  return std::string(absl::StripPrefix(path, "testfs://"));
}

class Input : public tsl::RandomAccessFile {
 public:
  Input(std::string path, std::unique_ptr<tsl::RandomAccessFile> file)
      : path_(std::move(path)), file_(std::move(file)) {}

  Status Read(uint64_t offset, size_t size, std::string_view* result,
              char* scratch) const override {
    *result = {};
    bool cut_short = false;
    TF_RETURN_IF_ERROR(Request("read", path_, &cut_short));
    const Status status = file_->Read(
        offset, *result, absl::MakeSpan(scratch, cut_short ? size / 2 : size));
    Count("bytes_read", result->size());
    return status;
  }

 private:
  const std::string path_;
  const std::unique_ptr<tsl::RandomAccessFile> file_;
};

class Output : public tsl::WritableFile {
 public:
  Output(std::string path, std::unique_ptr<tsl::WritableFile> file)
      : path_(std::move(path)), file_(std::move(file)) {}

  Status Append(std::string_view bytes) override {
    TF_RETURN_IF_ERROR(Request("write", path_));
    Count("bytes_written", bytes.size());
    return file_->Append(bytes);
  }
  Status Close() override {
    TF_RETURN_IF_ERROR(Request("close", path_));
    return file_->Close();
  }
  Status Flush() override { return file_->Flush(); }
  Status Sync() override { return file_->Sync(); }
  Status Tell(int64_t* position) override { return file_->Tell(position); }

 private:
  const std::string path_;
  const std::unique_ptr<tsl::WritableFile> file_;
};

class TestFileSystem : public tsl::FileSystem {
 public:
  Status NewRandomAccessFile(
      const std::string& path,
      std::unique_ptr<tsl::RandomAccessFile>* file) override {
    TF_RETURN_IF_ERROR(Request("open", path));
    TF_RETURN_IF_ERROR(Local()->NewRandomAccessFile(LocalPath(path), file));
    *file = std::make_unique<Input>(path, std::move(*file));
    return absl::OkStatus();
  }
  Status NewWritableFile(const std::string& path,
                         std::unique_ptr<tsl::WritableFile>* file) override {
    TF_RETURN_IF_ERROR(Request("create", path));
    TF_RETURN_IF_ERROR(Local()->NewWritableFile(LocalPath(path), file));
    *file = std::make_unique<Output>(path, std::move(*file));
    return absl::OkStatus();
  }
  Status NewAppendableFile(const std::string&,
                           std::unique_ptr<tsl::WritableFile>*) override {
    return absl::UnimplementedError("an object store cannot append");
  }
  Status NewReadOnlyMemoryRegionFromFile(
      const std::string&,
      std::unique_ptr<tsl::ReadOnlyMemoryRegion>*) override {
    return absl::UnimplementedError("an object store cannot be mapped");
  }
  // TensorFlow's versions differ in which of these two they call.
  Status FileExists(const std::string& path) {
    return FileExists(std::string_view(path));
  }
  Status FileExists(std::string_view path) {
    TF_RETURN_IF_ERROR(Request("stat", path));
    return Local()->FileExists(LocalPath(path));
  }
  Status Stat(const std::string& path, tsl::FileStatistics* stat) override {
    TF_RETURN_IF_ERROR(Request("stat", path));
    return Local()->Stat(LocalPath(path), stat);
  }
  Status GetFileSize(const std::string& path, uint64_t* size) override {
    TF_RETURN_IF_ERROR(Request("stat", path));
    return Local()->GetFileSize(LocalPath(path), size);
  }
  Status GetChildren(const std::string& path,
                     std::vector<std::string>* names) override {
    TF_RETURN_IF_ERROR(Request("list", path));
    return Local()->GetChildren(LocalPath(path), names);
  }
  Status DeleteFile(const std::string& path) override {
    TF_RETURN_IF_ERROR(Request("delete", path));
    return Local()->DeleteFile(LocalPath(path));
  }
  Status DeleteDir(const std::string& path) override {
    TF_RETURN_IF_ERROR(Request("delete", path));
    return Local()->DeleteDir(LocalPath(path));
  }
  Status CreateDir(const std::string& path) override {
    TF_RETURN_IF_ERROR(Request("mkdir", path));
    return Local()->CreateDir(LocalPath(path));
  }
  Status RenameFile(const std::string& from, const std::string& path) override {
    TF_RETURN_IF_ERROR(Request("rename", path));
    return Local()->RenameFile(LocalPath(from), LocalPath(path));
  }
  Status GetMatchingPaths(const std::string& pattern,
                          std::vector<std::string>* paths) override {
    return tsl::internal::GetMatchingPaths(this, Local(), pattern, paths);
  }
};

const Status kRegistered =
    Local()->RegisterFileSystem("testfs", std::make_unique<TestFileSystem>());

}  // namespace
}  // namespace ckpt

using ckpt::controls;

void testfs_reset() {
  std::lock_guard lock(controls.mutex);
  controls.latency = {};
  controls.faults.clear();
  controls.counts.clear();
}

void testfs_set_latency(int64_t microseconds) {
  std::lock_guard lock(controls.mutex);
  controls.latency = std::chrono::microseconds(microseconds);
}

void testfs_fail(const char* kind, const char* path_part, int code,
                 int64_t after, int64_t times) {
  std::lock_guard lock(controls.mutex);
  controls.faults.push_back(
      {kind, path_part, static_cast<absl::StatusCode>(code), after, times});
}

int64_t testfs_count(const char* name) {
  std::lock_guard lock(controls.mutex);
  return controls.counts[name];
}
