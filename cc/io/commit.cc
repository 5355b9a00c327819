#include "cc/io/commit.h"

#include <fnmatch.h>
#include <sys/stat.h>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "cc/io/commit_lock.h"
#include "cc/io/directory.h"
#include "cc/io/file.h"
#include "cc/io/file_switch.h"
#include "tensorflow/core/platform/env.h"

namespace ckpt {
namespace {

// Only the last part of a pattern may have wildcards.
StatusOr<std::vector<std::string>> FilesLike(
    const std::string& folder, const std::vector<std::string>& patterns) {
  std::vector<std::string> names;
  for (const std::string& pattern : patterns) {
    const std::string within = pattern.substr(0, pattern.rfind('/') + 1);
    const auto children = Children(JoinPath(folder, within));
    if (IsPassing(children.status())) return children.status();
    for (const std::string& path :
         children.value_or(std::vector<std::string>())) {
      const std::string name = absl::StrCat(within, Basename(path));
      if (fnmatch(pattern.c_str(), name.c_str(), 0) == 0 && IsFile(path))
        names.push_back(name);
    }
  }
  return names;
}

// A file keeps the permissions of the one that it replaces.
Status PrepareToReplace(const std::string& file, const std::string& target) {
  struct stat old, own;
  if (IsLocal(target) && stat(target.c_str(), &old) == 0) {
    if (!S_ISREG(old.st_mode))
      return InvalidArgument("cannot write ", Quote(target),
                             ": it is not a regular file");
    if (stat(file.c_str(), &own) == 0 && own.st_nlink == 1)
      chmod(file.c_str(), old.st_mode & 0777);
  }
  return WithContext(SyncPath(file), "cannot write " + Quote(target));
}

// A switch that has begun must be able to end.
Status CheckSameFileSystem(const std::string& draft,
                           const std::string& folder) {
  struct stat from, to;
  if (!IsLocal(folder) || stat(draft.c_str(), &from) != 0 ||
      stat(folder.c_str(), &to) != 0 || from.st_dev == to.st_dev)
    return OkStatus();
  return InvalidArgument(
      "cannot write in ", Quote(folder),
      ": it lies on another file system than the folder above it");
}

}  // namespace

StatusOr<std::unique_ptr<Commit>> Commit::Start(std::string_view given) {
  TF_ASSIGN_OR_RETURN(std::string folder, AbsolutePath(given));
  while (folder.size() > 1 && folder.back() == '/' &&
         !absl::EndsWith(folder, "://"))
    folder.pop_back();
  TF_ASSIGN_OR_RETURN(bool inside, Exists(folder));
  if (inside && IsFile(folder))
    return InvalidArgument("cannot write in ", Quote(folder), ": it is a file");
  // Nothing lies beside a bucket.
  const bool is_root = absl::EndsWith(DirectoryOf(folder), "://");
  inside |= is_root;
  if (!inside) {
    TF_RETURN_IF_ERROR(MakeDirectories(DirectoryOf(folder)));
  } else if (!is_root) {
    ClearLeftovers(DirectoryOf(folder));
  }
  TF_ASSIGN_OR_RETURN(auto draft,
                      DraftFolder::In(inside ? folder : DirectoryOf(folder)));
  std::unique_ptr<Commit> commit(new Commit(folder, inside, std::move(draft)));
  TF_RETURN_IF_ERROR(MakeDirectories(commit->files()));
  return commit;
}

std::string Commit::files() const {
  return JoinPath(draft_->path(), kNewFiles);
}

std::string Commit::scratch() const {
  return JoinPath(draft_->path(), "scratch");
}

Status Commit::Finish(const std::string& main_file,
                      const std::vector<std::string>& obsolete) {
  TF_ASSIGN_OR_RETURN(Tree tree, TreeOf(files()));
  const auto main = absl::c_find(tree.files, main_file);
  if (main == tree.files.end())
    return NotFound(Quote(main_file), " was not written for ", Quote(folder_));
  std::iter_swap(main, tree.files.end() - 1);
  for (const std::string& name : tree.files)
    TF_RETURN_IF_ERROR(
        PrepareToReplace(JoinPath(files(), name), JoinPath(folder_, name)));
  for (const std::string& name : tree.folders)
    TF_RETURN_IF_ERROR(SyncPath(JoinPath(files(), name)));
  TF_RETURN_IF_ERROR(SyncPath(files()));
  if (!inside_ && IsLocal(folder_) &&
      rename(files().c_str(), folder_.c_str()) == 0)
    return SyncPath(DirectoryOf(folder_));

  TF_RETURN_IF_ERROR(MakeDirectories(folder_));
  const std::string target = JoinPath(folder_, main_file);
  const CommitLock lock(target);
  SwitchPlan plan{inside_ ? "" : std::string(Basename(folder_)), tree.files};
  TF_ASSIGN_OR_RETURN(const auto earlier, FilesLike(folder_, obsolete));
  for (const std::string& name : earlier) {
    if (!absl::c_linear_search(plan.files, name)) plan.obsolete.push_back(name);
  }
  for (const std::string& name : tree.folders) {
    TF_RETURN_IF_ERROR(MakeDirectories(JoinPath(folder_, name)));
    TF_RETURN_IF_ERROR(CheckSameFileSystem(files(), JoinPath(folder_, name)));
  }
  if (plan.files.size() + plan.obsolete.size() > 1)
    return SwitchFiles(draft_->path(), plan);
  TF_RETURN_IF_ERROR(WithContext(
      tsl::Env::Default()->RenameFile(JoinPath(files(), main_file), target),
      "cannot write " + Quote(target)));
  return SyncPath(DirectoryOf(target));
}

}  // namespace ckpt
