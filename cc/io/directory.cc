#include "cc/io/directory.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "cc/io/file.h"
#include "cc/io/remote_file.h"
#include "tensorflow/core/platform/env.h"

namespace ckpt {

bool IsFile(const std::string& path) {
  tsl::FileStatistics stat;
  return FaultWatch::Note(tsl::Env::Default()->Stat(path, &stat), path).ok() &&
         !stat.is_directory;
}

StatusOr<bool> Exists(const std::string& path) {
  if (!IsLocal(path) && IsDirectory(path)) return true;
  tsl::FileStatistics stat;
  const Status status = tsl::Env::Default()->Stat(path, &stat);
  if (absl::IsNotFound(status)) return false;
  TF_RETURN_IF_ERROR(WithContext(status, Quote(path)));
  return true;
}

std::string Parent(std::string_view path) {
  return std::string(path.substr(0, path.rfind('/')));
}

std::string DirectoryOf(std::string_view path) { return Parent(path) + "/"; }

std::string_view Basename(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

std::string JoinPath(std::string_view directory, std::string_view name) {
  return absl::StrCat(absl::StripSuffix(directory, "/"), "/", name);
}

StatusOr<std::vector<std::string>> Children(const std::string& directory) {
  std::vector<std::string> paths;
  TF_RETURN_IF_ERROR(FaultWatch::Note(
      tsl::Env::Default()->GetChildren(JoinPath(directory, ""), &paths),
      directory));
  for (std::string& path : paths) path = JoinPath(directory, path);
  std::sort(paths.begin(), paths.end());
  return paths;
}

bool IsDirectory(const std::string& path) {
  if (!FaultWatch::Note(tsl::Env::Default()->IsDirectory(path), path).ok())
    return false;
  if (!absl::StartsWith(path, "ram://")) return true;
  // ram:// takes the start of any file's name for a directory.
  const auto children = Children(path).value_or(std::vector<std::string>());
  return std::any_of(children.begin(), children.end(),
                     [](const std::string& child) {
                       return tsl::Env::Default()->FileExists(child).ok();
                     });
}

StatusOr<Tree> TreeOf(const std::string& directory) {
  Tree tree;
  const size_t start = JoinPath(directory, "").size();
  for (std::vector<std::string> pending = {directory}; !pending.empty();) {
    TF_ASSIGN_OR_RETURN(const auto children, Children(pending.back()));
    pending.pop_back();
    for (const std::string_view child : children) {
      const std::string path(absl::StripSuffix(child, "/"));
      const Status is_folder = tsl::Env::Default()->IsDirectory(path);
      if (IsPassing(is_folder)) return WithContext(is_folder, Quote(path));
      const bool folder = is_folder.ok() && IsDirectory(path);
      (folder ? tree.folders : tree.files).push_back(path.substr(start));
      if (folder) pending.push_back(path);
    }
  }
  return tree;
}

Status MakeDirectories(const std::string& path) {
  return WithContext(
      tsl::Env::Default()->RecursivelyCreateDir(JoinPath(path, "")),
      "cannot write " + Quote(path));
}

Status RemoveTree(const std::string& path) {
  if (IsLocal(path)) {
    std::error_code error;
    std::filesystem::remove_all(path, error);
    return absl::ErrnoToStatus(error.value(), "cannot remove " + Quote(path));
  }
  int64_t files_left, folders_left;
  tsl::Env& env = *tsl::Env::Default();
  const Status status =
      IsDirectory(path)
          ? env.DeleteRecursively(path, &files_left, &folders_left)
          : env.DeleteFile(path);
  return absl::IsNotFound(status)
             ? OkStatus()
             : WithContext(status, "cannot remove " + Quote(path));
}

Status SyncDescriptor(int descriptor) {
  return fsync(descriptor) == 0 || errno == EINVAL
             ? OkStatus()
             : absl::ErrnoToStatus(errno, "fsync");
}

Status SyncPath(const std::string& path) {
  // A directory may be writable yet unreadable.
  const int descriptor =
      IsLocal(path) ? open(path.c_str(), O_RDONLY | O_CLOEXEC) : -1;
  if (descriptor < 0) return OkStatus();
  const Status status = SyncDescriptor(descriptor);
  close(descriptor);
  return status;
}

}  // namespace ckpt
