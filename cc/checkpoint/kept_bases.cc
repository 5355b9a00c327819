#include "cc/checkpoint/kept_bases.h"

#include <filesystem>
#include <set>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "cc/catalog/checksums.h"
#include "cc/checkpoint/delta.h"
#include "cc/formats/tensorflow/shard_names.h"
#include "cc/formats/writer.h"
#include "cc/io/commit.h"
#include "cc/io/commit_lock.h"
#include "cc/io/directory.h"
#include "cc/io/file_switch.h"
#include "cc/read/slices.h"
#include "tensorflow/core/platform/env.h"

namespace ckpt {
namespace {

// Only a folder that holds this is ever removed.
constexpr char kKeptNote[] = "KEPT_BASE.txt";
constexpr char kKeptNoteText[] =
    "The deltas beside this folder were trained on the base that it keeps.\n"
    "Move it with them. It is removed by the first save there after the last\n"
    "of them has gone, if it holds only these files:\n";

struct ChainLink {
  const Checkpoint* checkpoint;
  DeltaBase base;
  // Its own, without those of the bases under it.
  std::vector<FilePtr> files;
};

// From the bottom up.
std::vector<ChainLink> LinksOf(const Checkpoint* checkpoint, DeltaBase base) {
  std::vector<ChainLink> links;
  while (checkpoint != nullptr) {
    const DeltaLayout* delta = DeltaOf(checkpoint);
    const Checkpoint* under = delta ? delta->base.get() : nullptr;
    ChainLink& link = *links.insert(links.begin(), {checkpoint, base, {}});
    for (const auto& [path, file] : checkpoint->files()) {
      if (under == nullptr || under->files().count(path) == 0)
        link.files.push_back(file);
    }
    if ((checkpoint = under) != nullptr) base = delta->parts.base;
  }
  return links;
}

Status CheckRows(const Checkpoint& checkpoint, const DeltaBase& base,
                 const Workers& workers) {
  for (const std::string& name : {base.keys, base.values}) {
    if (name.empty()) continue;
    TF_ASSIGN_OR_RETURN(const Entry* entry, checkpoint.Find(name));
    TF_RETURN_IF_ERROR(CheckNow(*entry, workers));
  }
  return OkStatus();
}

Status CopyOpenFile(const File& file, const std::string& path,
                    const Workers& workers) {
  TF_ASSIGN_OR_RETURN(const auto copy, AtomicFile::Create(path));
  TF_RETURN_IF_ERROR(workers.Waiting(1).ForRanges(
      file.size(), 8 << 20, [&](int64_t begin, int64_t end) -> Status {
        TF_ASSIGN_OR_RETURN(const std::string bytes,
                            file.ReadString(begin, end - begin));
        return copy->Append(bytes);
      }));
  return copy->Commit();
}

Status KeepLink(const std::string& delta, const ChainLink& link,
                const Workers& workers) {
  const std::string path = KeptPath(delta, link.base),
                    own_folder = DirectoryOf(link.checkpoint->path());
  const auto check_kept = [&]() -> Status {
    TF_ASSIGN_OR_RETURN(
        const CheckpointPtr kept,
        OpenAsBase(path, link.base, link.checkpoint->options(), workers));
    return CheckRows(*kept, link.base, workers);
  };
  const Status found = check_kept();
  if (found.ok() || IsPassing(found)) return found;
  TF_RETURN_IF_ERROR(CheckRows(*link.checkpoint, link.base, workers));
  TF_ASSIGN_OR_RETURN(const auto commit, Commit::Start(Parent(path)));
  std::string note = kKeptNoteText;
  for (const FilePtr& file : link.files) {
    std::string_view name = file->path();
    if (!absl::ConsumePrefix(&name, own_folder)) name = Basename(name);
    if (file->path() == link.checkpoint->path()) name = Basename(path);
    const std::string kept = JoinPath(commit->files(), name);
    TF_RETURN_IF_ERROR(MakeDirectories(Parent(kept)));
    absl::StrAppend(&note, name, "\n");
    // NumPy saves in place, which would change the link too.
    const bool links = IsLocal(kept) && !absl::EndsWith(name, ".npy") &&
                       !absl::EndsWith(name, ".npz");
    if (!links || !file->LinkTo(kept))
      TF_RETURN_IF_ERROR(CopyOpenFile(*file, kept, workers));
  }
  TF_RETURN_IF_ERROR(tsl::WriteStringToFile(
      tsl::Env::Default(), JoinPath(commit->files(), kKeptNote), note));
  TF_RETURN_IF_ERROR(commit->Finish(kKeptNote));
  for (const FilePtr& file : link.files) file->digests().RememberAgain();
  return check_kept();
}

Status KeepLinks(const std::string& delta, const std::vector<ChainLink>& links,
                 const Workers& workers) {
  for (const ChainLink& link : links)
    TF_RETURN_IF_ERROR(KeepLink(delta, link, workers));
  return OkStatus();
}

bool HoldsOnlyOurFiles(const std::string& folder) {
  std::string note;
  const StatusOr<Tree> tree = TreeOf(folder);
  return tsl::ReadFileToString(tsl::Env::Default(), JoinPath(folder, kKeptNote),
                               &note)
             .ok() &&
         tree.ok() && absl::c_all_of(tree->files, [&](const std::string& name) {
           return name == kKeptNote ||
                  absl::StrContains(note, "\n" + name + "\n");
         });
}

// Whether it is the folder of a save whose file has yet to appear.
bool IsUnfinishedSave(const std::string& path) {
  return absl::EndsWith(path, "_temp")
             ? IsDirectory(path)
             : absl::StartsWith(Basename(path), kDraftPrefix) &&
                   IsDirectory(JoinPath(path, kNewFiles));
}

// Other programs name their files ".index" too.
bool MayNeedBases(std::string_view path,
                  const std::vector<std::string>& siblings) {
  if (absl::StrContains(Basename(path), ".weights.h5")) return true;
  if (!absl::ConsumeSuffix(&path, kIndexSuffix)) return false;
  const std::string shard = absl::StrCat(path, ".data-");
  const auto next = absl::c_lower_bound(siblings, shard);
  return next != siblings.end() && absl::StartsWith(*next, shard);
}

// The main files of the kept bases that a file of that directory names.
StatusOr<std::vector<std::string>> BasesNeededBy(const std::string& path,
                                                 const std::string& directory,
                                                 const Workers& workers) {
  OpenOptions options;
  options.as_stored = true;
  TF_ASSIGN_OR_RETURN(const CheckpointPtr file,
                      Checkpoint::Open(path, options, workers));
  std::vector<std::string> needed;
  for (const Entry& entry : file->entries()) {
    if (std::string_view scope = entry.name;
        absl::ConsumeSuffix(&scope, kDeltaHeader)) {
      TF_ASSIGN_OR_RETURN(const DeltaParts delta,
                          DeltaParts::Of(file->entries(), scope));
      if (!delta.base.values.empty())
        needed.push_back(KeptPath(directory, delta.base));
    } else if (entry.name == kNeededBases &&
               entry.dtype == tensorflow::DT_UINT8) {
      TF_RETURN_IF_ERROR(entry.error);
      std::string lines(NumElements(entry.shape), 0);
      TF_RETURN_IF_ERROR(ReadWhole(entry, lines.data(), workers));
      for (const std::string_view name :
           absl::StrSplit(lines, '\0', absl::SkipEmpty()))
        needed.push_back(JoinPath(directory, name));
    }
  }
  return needed;
}

// Stops at any error, since a delta that cannot be read may need them all.
Status RemoveUnneeded(const std::string& delta,
                      const std::vector<ChainLink>& links,
                      const Workers& workers) {
  TF_ASSIGN_OR_RETURN(const auto children, Children(DirectoryOf(delta)));
  if (absl::c_none_of(children, [](std::string_view path) {
        return IsKeptFolder(absl::StripSuffix(path, "/"));
      }))
    return OkStatus();
  const CommitLock lock(JoinPath(Parent(delta), kKeptNote));
  ClearLeftovers(DirectoryOf(delta));
  std::set<std::string> unneeded;
  std::vector<std::string> users;
  for (const std::string_view child : children) {
    const std::string path(absl::StripSuffix(child, "/"));
    if (IsUnfinishedSave(path)) return OkStatus();
    if (IsKeptFolder(path)) unneeded.insert(path);
    if (MayNeedBases(path, children)) users.push_back(path);
  }
  for (const ChainLink& link : links)
    unneeded.erase(KeptFolder(delta, link.base));
  while (!unneeded.empty() && !users.empty()) {
    TF_ASSIGN_OR_RETURN(
        const auto needed,
        BasesNeededBy(users.back(), DirectoryOf(delta), workers));
    users.pop_back();
    for (const std::string& kept : needed) {
      if (unneeded.erase(Parent(kept)) && absl::EndsWith(kept, kIndexSuffix))
        users.push_back(kept);
    }
  }
  for (const std::string& folder : unneeded) {
    if (!HoldsOnlyOurFiles(folder)) continue;
    // It goes at one instant, and a kill leaves only a draft.
    TF_ASSIGN_OR_RETURN(const auto draft, DraftFolder::In(Parent(folder)));
    const std::string gone = JoinPath(draft->path(), "gone");
    if (!IsLocal(folder) || rename(folder.c_str(), gone.c_str()) != 0)
      TF_RETURN_IF_ERROR(RemoveTree(folder));
  }
  return OkStatus();
}

std::string PathFromDelta(const std::string& delta, const std::string& path) {
  std::error_code unknown;
  return IsLocal(delta) && IsLocal(path)
             ? (std::filesystem::relative(DirectoryOf(path), DirectoryOf(delta),
                                          unknown) /
                Basename(path))
                   .lexically_normal()
                   .string()
             : std::string(Basename(path));
}

}  // namespace

Status ClearKeptBases(std::string_view path, const Workers& workers) {
  TF_ASSIGN_OR_RETURN(const std::string file, AbsolutePath(path));
  RemoveUnneeded(file, {}, workers).IgnoreError();
  return OkStatus();
}

StatusOr<KeptBases> SaveOverBase(
    std::string_view given, const CheckpointPtr& checkpoint, DeltaBase base,
    const Keeping& keeping, const Workers& workers,
    absl::FunctionRef<Status(const DeltaBase&)> write) {
  const bool is_part = !keeping.owner.empty();
  TF_ASSIGN_OR_RETURN(const std::string prefix, AbsolutePath(given));
  TF_ASSIGN_OR_RETURN(
      const std::string delta,
      AbsolutePath(is_part ? keeping.owner
                           : absl::StrCat(prefix, kIndexSuffix)));
  std::vector<ChainLink> links;
  if (checkpoint != nullptr) {
    if (!is_part && !checkpoint->CheckNotPartOf(delta).ok())
      return absl::AlreadyExistsError(
          Quote(prefix) +
          " is this embedding's base; save the delta elsewhere");
    base.path = checkpoint->path();
    base.relative_path = PathFromDelta(delta, base.path);
    if (keeping.always ||
        !OpenAsBase(base.path, base, checkpoint->options(), workers).ok())
      links = LinksOf(checkpoint.get(), base);
  }
  // A part has no later chance, since its owner appears after this returns.
  if (is_part) RemoveUnneeded(delta, links, workers).IgnoreError();
  TF_RETURN_IF_ERROR(PrepareDestination(prefix).status());
  const Status kept = KeepLinks(delta, links, workers);
  if (!kept.ok() && !absl::IsDataLoss(kept))
    return WithContext(kept,
                       "cannot keep the base beside the delta; copy_base=False "
                       "saves without it");
  TF_RETURN_IF_ERROR(write(base));
  KeptBases result{{}, std::string(kept.message())};
  for (const ChainLink& link : links)
    result.paths.push_back(JoinPath(Basename(KeptFolder(delta, link.base)),
                                    Basename(link.base.path)));
  if (!kept.ok() || is_part) return result;
  RemoveUnneeded(delta, links, workers).IgnoreError();
  // Another writer may have found them unneeded before our delta appeared.
  TF_RETURN_IF_ERROR(KeepLinks(delta, links, workers));
  return result;
}

}  // namespace ckpt
