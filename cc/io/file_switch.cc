#include "cc/io/file_switch.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "cc/io/atomic_file.h"
#include "cc/io/directory.h"
#include "cc/io/file.h"
#include "tensorflow/core/platform/env.h"

namespace ckpt {
namespace {

Status CannotReplace(const std::string& path) {
  return absl::ErrnoToStatus(errno, "cannot replace " + Quote(path));
}

class FileSwitch {
 public:
  FileSwitch(const std::string& draft, const SwitchPlan& plan)
      : draft_(draft),
        folder_(DirectoryOf(draft) + plan.folder),
        plan_(plan),
        names_(plan.files) {
    names_.insert(names_.end(), plan.obsolete.begin(), plan.obsolete.end());
  }

  // False where the file system cannot.
  bool LinkOldFiles() const {
    if (!IsLocal(draft_)) return false;
    for (const std::string& name : names_) {
      const std::string kept = Drafted("old", name);
      if (IsFile(Target(name)) &&
          !(MakeDirectories(Parent(kept)).ok() &&
            linkat(AT_FDCWD, Target(name).c_str(), AT_FDCWD, kept.c_str(),
                   AT_SYMLINK_FOLLOW) == 0))
        return false;
    }
    return SyncFolders(JoinPath(draft_, "old")).ok() &&
           Point(Now(), "old").ok();
  }

  Status FlipLinks() const {
    TF_RETURN_IF_ERROR(SyncPath(draft_));
    for (const std::string& name : names_) {
      std::error_code error;
      const std::string way =
          std::filesystem::relative(draft_, DirectoryOf(Target(name)), error);
      if ((errno = error.value()) != 0) return CannotReplace(Target(name));
      TF_RETURN_IF_ERROR(Point(Target(name), JoinPath(way, "now/" + name)));
    }
    TF_RETURN_IF_ERROR(SyncFolders(folder_));
    TF_RETURN_IF_ERROR(Point(Now(), kNewFiles));
    return SyncPath(draft_);
  }

  Status WithdrawMainFile() const {
    TF_RETURN_IF_ERROR(RemoveTree(Target(plan_.files.back())));
    return SyncFolders(folder_);
  }

  Status Settle() const {
    std::error_code unknown;
    TF_RETURN_IF_ERROR(std::filesystem::is_symlink(Now(), unknown)
                           ? ReplaceLinks()
                           : MoveInTurn());
    return SyncFolders(folder_);
  }

 private:
  std::string Now() const { return JoinPath(draft_, "now"); }
  std::string Target(const std::string& name) const {
    return JoinPath(folder_, name);
  }
  std::string Drafted(const char* side, const std::string& name) const {
    return JoinPath(JoinPath(draft_, side), name);
  }

  Status Point(const std::string& path, const std::string& to) const {
    const std::string link = JoinPath(draft_, "link");
    return symlink(to.c_str(), link.c_str()) == 0 &&
                   rename(link.c_str(), path.c_str()) == 0
               ? OkStatus()
               : CannotReplace(path);
  }

  Status SyncFolders(const std::string& root) const {
    std::set<std::string> folders = {JoinPath(root, "")};
    for (const std::string& name : names_)
      folders.insert(DirectoryOf(JoinPath(root, name)));
    for (const std::string& folder : folders)
      TF_RETURN_IF_ERROR(SyncPath(folder));
    return OkStatus();
  }

  Status ReplaceLinks() const {
    for (const std::string& name : names_) {
      const std::string target = Target(name), file = Drafted("now", name);
      if (std::error_code no_link; !absl::StrContains(
              std::filesystem::read_symlink(target, no_link).string(),
              Basename(draft_)))
        continue;
      if (rename(file.c_str(), target.c_str()) != 0 &&
          (errno != ENOENT || unlink(target.c_str()) != 0))
        return CannotReplace(target);
    }
    return OkStatus();
  }

  Status MoveInTurn() const {
    TF_ASSIGN_OR_RETURN(const bool whole, Exists(Target(plan_.files.back())));
    if (whole) return OkStatus();
    for (const std::string& name : plan_.obsolete)
      TF_RETURN_IF_ERROR(RemoveTree(Target(name)));
    for (const std::string& name : plan_.files) {
      const std::string file = Drafted(kNewFiles, name);
      TF_ASSIGN_OR_RETURN(const bool waits, Exists(file));
      if (!waits) continue;
      if (&name == &plan_.files.back())
        TF_RETURN_IF_ERROR(SyncFolders(folder_));
      TF_RETURN_IF_ERROR(
          WithContext(tsl::Env::Default()->RenameFile(file, Target(name)),
                      "cannot replace " + Quote(Target(name))));
    }
    return OkStatus();
  }

  const std::string draft_, folder_;
  const SwitchPlan& plan_;
  std::vector<std::string> names_;
};

// Each name follows a NUL byte and a sign.
Status WritePlan(const std::string& path, const SwitchPlan& plan) {
  std::string text = plan.folder;
  for (const std::string& name : plan.files) (text += '\0') += "+" + name;
  for (const std::string& name : plan.obsolete) (text += '\0') += "-" + name;
  TF_ASSIGN_OR_RETURN(const auto file, AtomicFile::Create(path));
  TF_RETURN_IF_ERROR(file->Append(text));
  return file->Commit();
}

StatusOr<SwitchPlan> ReadPlan(const std::string& path) {
  std::string text;
  TF_RETURN_IF_ERROR(tsl::ReadFileToString(tsl::Env::Default(), path, &text));
  const std::vector<std::string> parts = absl::StrSplit(text, '\0');
  SwitchPlan plan{parts[0]};
  bool sound = !absl::StrContains(plan.folder, '/') && plan.folder != "..";
  for (size_t i = 1; i < parts.size() && sound; ++i) {
    const std::string name(absl::ClippedSubstr(parts[i], 1));
    sound = !name.empty() && !absl::StrContains("/" + name + "/", "/../");
    (parts[i][0] == '+' ? plan.files : plan.obsolete).push_back(name);
  }
  if (!sound || plan.files.empty()) return DataLoss(Quote(path), " is damaged");
  return plan;
}

}  // namespace

Status SwitchFiles(const std::string& draft, const SwitchPlan& plan) {
  TF_RETURN_IF_ERROR(WritePlan(JoinPath(draft, "plan"), plan));
  const FileSwitch files(draft, plan);
  Status status =
      files.LinkOldFiles() ? files.FlipLinks() : files.WithdrawMainFile();
  status.Update(SettleSwitch(draft));
  return status;
}

Status SettleSwitch(const std::string& draft) {
  const std::string path = JoinPath(draft, "plan");
  TF_ASSIGN_OR_RETURN(const bool begun, Exists(path));
  if (!begun) return OkStatus();
  TF_ASSIGN_OR_RETURN(const SwitchPlan plan, ReadPlan(path));
  TF_RETURN_IF_ERROR(FileSwitch(draft, plan).Settle());
  return RemoveTree(path);
}

}  // namespace ckpt
