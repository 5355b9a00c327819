#include "cc/io/directory.h"

#include <algorithm>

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

std::string Parent(std::string_view path) {
  return std::string(path.substr(0, path.rfind('/')));
}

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

}  // namespace ckpt
