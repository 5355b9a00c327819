#include "cc/io/directory.h"

#include <algorithm>

#include "absl/strings/strip.h"
#include "cc/io/file.h"
#include "tensorflow/core/platform/env.h"

namespace ckpt {

bool IsFile(const std::string& path) {
  tsl::FileStatistics stat;
  return tsl::Env::Default()->Stat(path, &stat).ok() && !stat.is_directory;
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
  TF_RETURN_IF_ERROR(WithContext(
      tsl::Env::Default()->GetChildren(JoinPath(directory, ""), &paths),
      Quote(directory)));
  for (std::string& path : paths) path = JoinPath(directory, path);
  std::sort(paths.begin(), paths.end());
  return paths;
}

bool IsDirectory(const std::string& path) {
  if (!tsl::Env::Default()->IsDirectory(path).ok()) return false;
  if (IsLocal(path)) return true;
  // ram:// takes the start of any file's name for a directory.
  const auto children = Children(path).value_or(std::vector<std::string>());
  return std::any_of(children.begin(), children.end(),
                     [](const std::string& child) {
                       return tsl::Env::Default()->FileExists(child).ok();
                     });
}

}  // namespace ckpt
