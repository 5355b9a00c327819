#include "cc/io/draft.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <ctime>
#include <filesystem>
#include <fstream>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "cc/base/crc32c.h"
#include "cc/io/directory.h"
#include "cc/io/file.h"
#include "cc/io/file_switch.h"
#include "tensorflow/core/platform/random.h"

namespace ckpt {
namespace {

constexpr std::string_view kFolderSuffix = ".d";
constexpr int64_t kLongestRemoteWriteSeconds = 24 * 60 * 60;

// Equal for processes that can see each other's ids.
uint32_t ProcessSpace() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  std::error_code unknown;
  return ExtendCrc(
      0,
      boot +
          std::filesystem::read_symlink("/proc/self/ns/pid", unknown).string());
}

bool NamesEndedProcess(std::string_view name) {
  const std::vector<std::string_view> parts =
      absl::StrSplit(name.substr(kDraftPrefix.size()), '-');
  uint32_t space;
  pid_t process;
  int64_t started;
  if (parts.size() != 4 || !absl::SimpleAtoi(parts[0], &space) ||
      !absl::SimpleAtoi(parts[1], &process) ||
      !absl::SimpleAtoi(parts[2], &started))
    return false;
  return space == ProcessSpace()
             ? kill(process, 0) != 0 && errno == ESRCH
             : std::time(nullptr) - started > kLongestRemoteWriteSeconds;
}

bool IsStillNamed(int descriptor, const std::string& path) {
  struct stat held, named;
  return fstat(descriptor, &held) == 0 && lstat(path.c_str(), &named) == 0 &&
         held.st_ino == named.st_ino;
}

bool IsOwn(const std::string& path) {
  struct stat info;
  return lstat(path.c_str(), &info) != 0 || info.st_uid == geteuid();
}

// A folder whose switch is unfinished holds files that are needed, and stays.
void RemoveDraft(const std::string& name) {
  const std::string folder = absl::StrCat(name, kFolderSuffix);
  if (SettleSwitch(folder).ok() && RemoveTree(folder).ok())
    RemoveTree(name).IgnoreError();
}

void ClearIfUnlocked(const std::string& name) {
  if (!IsOwn(name) || !IsOwn(absl::StrCat(name, kFolderSuffix))) return;
  constexpr int kFlags = O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
  // NFS locks only what is open for writing, which a draft may forbid.
  int descriptor = open(name.c_str(), O_RDWR | kFlags);
  if (descriptor < 0) descriptor = open(name.c_str(), O_RDONLY | kFlags);
  if (descriptor < 0) return;
  if (flock(descriptor, LOCK_EX | LOCK_NB) == 0
          ? IsStillNamed(descriptor, name)
          : errno != EWOULDBLOCK && NamesEndedProcess(Basename(name)))
    RemoveDraft(name);
  close(descriptor);
}

}  // namespace

std::string NewDraftPath(const std::string& directory) {
  return JoinPath(
      directory,
      absl::StrCat(kDraftPrefix, ProcessSpace(), "-", getpid(), "-",
                   std::time(nullptr), "-", absl::Hex(tsl::random::New64())));
}

int HoldDraft(const std::string& path) {
  while (true) {
    const int descriptor =
        open(path.c_str(), O_CREAT | O_RDWR | O_NOFOLLOW | O_CLOEXEC, 0666);
    // Whoever had the lock before may have removed the file.
    if (descriptor < 0 || TEMP_FAILURE_RETRY(flock(descriptor, LOCK_EX)) != 0 ||
        IsStillNamed(descriptor, path))
      return descriptor;
    close(descriptor);
  }
}

void ClearLeftovers(const std::string& directory) {
  for (std::string_view path :
       Children(directory).value_or(std::vector<std::string>())) {
    absl::ConsumeSuffix(&path, "/");
    if (!absl::StartsWith(Basename(path), kDraftPrefix)) continue;
    const std::string name(absl::StripSuffix(path, kFolderSuffix));
    if (IsLocal(name)) {
      ClearIfUnlocked(name);
    } else if (NamesEndedProcess(Basename(name))) {
      RemoveDraft(name);
    }
  }
}

DraftFolder::DraftFolder(std::string name)
    : name_(std::move(name)), path_(absl::StrCat(name_, kFolderSuffix)) {}

StatusOr<std::unique_ptr<DraftFolder>> DraftFolder::In(
    const std::string& directory, mode_t mode) {
  ClearLeftovers(directory);
  std::unique_ptr<DraftFolder> draft(new DraftFolder(NewDraftPath(directory)));
  if (!IsLocal(directory)) {
    TF_RETURN_IF_ERROR(MakeDirectories(draft->path_));
  } else if ((draft->descriptor_ = HoldDraft(draft->name_)) < 0 ||
             mkdir(draft->path_.c_str(), mode) != 0) {
    return absl::ErrnoToStatus(errno, "cannot write in " + Quote(directory));
  }
  return draft;
}

DraftFolder::~DraftFolder() {
  if (getpid() == owner_) RemoveDraft(name_);
  if (descriptor_ >= 0) close(descriptor_);
}

}  // namespace ckpt
