#include "cc/checkpoint/checkpoint.h"

#include <algorithm>
#include <filesystem>

#include "absl/hash/hash.h"
#include "absl/strings/str_join.h"
#include "cc/catalog/interleave.h"
#include "cc/checkpoint/delta.h"
#include "cc/io/directory.h"
#include "cc/io/remote_file.h"
#include "cc/read/scan.h"

namespace ckpt {

namespace {

StatusOr<CheckpointPtr> OpenOnce(std::string_view path,
                                 const OpenOptions& options,
                                 const Workers& workers) {
  TF_ASSIGN_OR_RETURN(Location location, Locate(path));
  Checkpoint::Files files;
  const CheckpointPtr earlier = options.earlier.lock();
  const auto open = [&](const std::string& name,
                        FileRole role) -> StatusOr<FilePtr> {
    if (earlier && earlier->files().count(name) > 0)
      return files[name] = earlier->files().at(name);
    TF_ASSIGN_OR_RETURN(FilePtr file,
                        OpenFile(name, options.mmap && role == FileRole::kData,
                                 options.verify));
    TF_RETURN_IF_ERROR(RefuseLfsPointer(*file));
    files[name] = file;
    return file;
  };
  TF_ASSIGN_OR_RETURN(Catalog catalog,
                      location.format->Open(location.path, open, workers));
  TF_RETURN_IF_ERROR(
      WithContext(ShowAsDelta(location.path, options, catalog, files, workers),
                  Quote(location.path)));
  // An entry keeps its error for good. One shard on a local disk that may not
  // be read is such an error.
  for (const Entry& entry : catalog.entries) {
    if (IsPassing(entry.error) &&
        !(IsLocal(location.path) && absl::IsPermissionDenied(entry.error)))
      return entry.error;
  }
  return std::make_shared<Checkpoint>(std::move(location), std::move(catalog),
                                      options, std::move(files));
}

// The first complaint of a missing file, if there is one.
Status MissingFile(const StatusOr<CheckpointPtr>& opened) {
  if (!opened.ok())
    return absl::IsNotFound(opened.status()) ? opened.status() : OkStatus();
  for (const Entry& entry : (*opened)->entries()) {
    if (absl::IsNotFound(entry.error)) return entry.error;
  }
  return OkStatus();
}

// A CheckpointManager may delete the latest checkpoint just after its state
// file was read. So a file counts as missing only once the same is missing
// twice.
StatusOr<CheckpointPtr> OpenSettled(std::string_view path,
                                    const OpenOptions& options,
                                    const Workers& workers) {
  Status missing_before;
  for (int attempt = 1;; ++attempt) {
    const FaultWatch watch;
    StatusOr<CheckpointPtr> opened = OpenOnce(path, options, workers);
    TF_RETURN_IF_ERROR(watch.Fault(!opened.ok()));
    const Status missing = MissingFile(opened);
    if (missing.ok() || missing == missing_before || attempt == 20)
      return opened;
    missing_before = missing;
  }
}

}  // namespace

StatusOr<CheckpointPtr> Checkpoint::Open(std::string_view path,
                                         const OpenOptions& options,
                                         const Workers& workers,
                                         const Spread& spread) {
  TF_ASSIGN_OR_RETURN(const CheckpointPtr checkpoint,
                      OpenSettled(path, options, workers));
  if (!options.fingerprint.empty()) {
    TF_ASSIGN_OR_RETURN(const bool same, checkpoint->HasFingerprint(
                                             options.fingerprint, workers));
    if (!same) {
      return FailedPrecondition(Quote(checkpoint->path()),
                                " is different from the checkpoint that was "
                                "there before, whose fingerprint was ",
                                Quote(options.fingerprint));
    }
  }
  if (!spread) return checkpoint;
  // Nothing else has it yet.
  for (Entry& entry : const_cast<Checkpoint&>(*checkpoint).catalog_.entries) {
    if (entry.error.ok() && entry.shape.size() > 1 &&
        !HoldsBytes(entry.dtype) && NumElements(entry.shape) > 0)
      entry.elsewhere = spread(*checkpoint, entry);
  }
  return checkpoint;
}

Checkpoint::Checkpoint(Location location, Catalog catalog, OpenOptions options,
                       Files files)
    : location_(std::move(location)),
      catalog_(std::move(catalog)),
      options_(std::move(options)),
      files_(std::move(files)) {
  for (Entry& entry : catalog_.entries) {
    entry.source = location_.path;
    entry.error = About(entry, entry.error);
  }
  if (!catalog_.packed) return;
  for (Entry& part : catalog_.packed->parts) {
    part.source = location_.path;
    part.error = About(part, part.error);
  }
}

StatusOr<std::vector<const Entry*>> Checkpoint::Matches(
    std::string_view name) const {
  if (const Entry* entry = FindKey(name)) return std::vector{entry};
  if (const Entry* entry = FindKey(absl::StrCat(name, kVariableSuffix)))
    return std::vector{entry};
  TF_ASSIGN_OR_RETURN(const VariableNames* names, variable_names());
  return names->Matches(name);
}

StatusOr<bool> Checkpoint::Contains(std::string_view name) const {
  TF_ASSIGN_OR_RETURN(const auto matches, Matches(name));
  return matches.size() == 1;
}

StatusOr<const Entry*> Checkpoint::Find(std::string_view name) const {
  TF_ASSIGN_OR_RETURN(const auto matches, Matches(name));
  if (matches.size() == 1) return matches[0];
  if (name.empty()) return OnlyTensor();
  TF_ASSIGN_OR_RETURN(const VariableNames* known, variable_names());
  const VariableNames& names = *known;
  if (matches.empty()) {
    return NotFound(
        "there is no tensor ", Quote(name), " in ", Quote(path()),
        Suggestions(name, entries(), names),
        names.error().ok()
            ? ""
            : absl::StrCat("; variables' own names are unavailable: ",
                           names.error().message()));
  }
  std::vector<std::string> listed;
  for (size_t i = 0; i < std::min<size_t>(matches.size(), 20); ++i) {
    const std::string_view own = names.NameOf(*matches[i]);
    listed.push_back(Quote(matches[i]->name) +
                     (own.empty() ? "" : " (" + Quote(own) + ")"));
  }
  return InvalidArgument("the name ", Quote(name), " is ambiguous in ",
                         Quote(path()), ": it fits ", matches.size(),
                         " tensors, among them ", absl::StrJoin(listed, ", "));
}

StatusOr<const Entry*> Checkpoint::OnlyTensor() const {
  if (packed() != nullptr) return FindKey("values");
  std::vector<const Entry*> tensors;
  std::string listed;
  for (const Entry& entry : entries()) {
    if (entry.name == kObjectGraphKey) continue;
    tensors.push_back(&entry);
    if (tensors.size() <= 20)
      absl::StrAppend(&listed, listed.empty() ? ", such as " : ", ",
                      Quote(absl::StripSuffix(entry.name, kVariableSuffix)));
  }
  if (tensors.size() == 1) return tensors[0];
  if (tensors.empty()) return NotFound(Quote(path()), " holds no tensors");
  return NotFound("a tensor's name is needed, since ", Quote(path()), " holds ",
                  tensors.size(), listed);
}

StatusOr<const Entry*> Checkpoint::Interleave(const Entry& entry) const {
  TF_ASSIGN_OR_RETURN(Entry interleaved, Interleaved(entry));
  std::lock_guard lock(BriefMutex());
  return &interleaved_.try_emplace(&entry, std::move(interleaved))
              .first->second;
}

StatusOr<const VariableNames*> Checkpoint::variable_names() const {
  return names_.Get([&]() -> StatusOr<VariableNames> {
    VariableNames names(catalog_);
    if (IsPassing(names.error())) return names.error();
    return names;
  });
}

Status Checkpoint::CheckNotPartOf(std::string_view given) const {
  TF_ASSIGN_OR_RETURN(const std::string output, AbsolutePath(given));
  if (!IsFile(output)) return OkStatus();
  // A state file or a SavedModel's graph leads here too.
  const StatusOr<Location> meant = Locate(output);
  for (const auto& [file, opened] : files_) {
    for (const std::string& other :
         {output, meant.ok() ? meant->path : output}) {
      if (std::error_code unknown;
          file == other || std::filesystem::equivalent(file, other, unknown))
        return InvalidArgument(
            "cannot write ", Quote(output),
            ": it is a part of the checkpoint that is being read");
    }
  }
  return OkStatus();
}

StatusOr<std::map<std::string, Status>> Checkpoint::VerifyParts(
    const Workers& workers) const {
  std::map<std::string, Status> damaged;
  const auto note = [&](const std::string& name, const Status& status) {
    if (absl::IsDataLoss(status)) damaged[name] = status;
    return absl::IsDataLoss(status) || absl::IsUnimplemented(status)
               ? OkStatus()
               : status;
  };
  for (const auto& member : catalog_.members)
    TF_RETURN_IF_ERROR(note(member->name, member->Verify(workers)));
  for (size_t i = 0; packed() != nullptr && i < packed()->parts.size(); ++i) {
    const Entry& part = packed()->parts[i];
    if (part.name != kPackedCodes)
      TF_RETURN_IF_ERROR(note(part.name, ckpt::Verify(part, workers)));
  }
  // A delta's rows come from its base too.
  for (const Entry& entry : entries()) {
    if (entry.derived && entry.name != "rows")
      TF_RETURN_IF_ERROR(note(entry.name, ckpt::Verify(entry, workers)));
  }
  return damaged;
}

Status Checkpoint::Verify(const Workers& workers) const {
  TF_ASSIGN_OR_RETURN(const auto members, VerifyParts(workers));
  if (!members.empty())
    return DataLoss(
        absl::StrJoin(members, "\n", [](std::string* out, const auto& member) {
          absl::StrAppend(out, member.second.message());
        }));
  constexpr int kMaxListed = 20;
  int64_t damaged = 0;
  Status first;
  std::string list;
  for (const Entry& entry : entries()) {
    if (entry.derived) continue;
    const Status status = ckpt::Verify(entry, workers);
    if (IsPassing(status) && status != entry.error) return status;
    // A type that cannot be read here is not damage.
    if (status.ok() || absl::IsUnimplemented(status)) continue;
    first.Update(status);
    if (++damaged <= kMaxListed)
      absl::StrAppend(&list, "\n  ", status.message());
  }
  if (first.ok()) return first;
  return Status(first.code(), absl::StrCat(damaged, " of ", entries().size(),
                                           " tensors cannot be read:", list));
}

uint64_t Checkpoint::stamp() const {
  uint64_t stamp = 0;
  for (const auto& [path, file] : files_)
    stamp = absl::HashOf(stamp, path, file->stamp());
  return stamp;
}

StatusOr<std::string> Checkpoint::Fingerprint(FingerprintRecipe recipe,
                                              const Workers& workers) const {
  TF_ASSIGN_OR_RETURN(const std::string* fingerprint,
                      fingerprints_[static_cast<int>(recipe)].Get([&] {
                        return FingerprintOf(catalog_, recipe, workers);
                      }));
  return *fingerprint;
}

StatusOr<std::string> Checkpoint::Fingerprint(const Entry& entry,
                                              FingerprintRecipe recipe,
                                              const Workers& workers) const {
  return FingerprintOf(
      catalog_, entry, recipe, [&] { return Fingerprint(recipe, workers); },
      workers);
}

StatusOr<bool> Checkpoint::AnyRecipeGives(
    std::string_view stored,
    absl::FunctionRef<StatusOr<std::string>(FingerprintRecipe)> make) const {
  for (const FingerprintRecipe tried :
       {recipe(), FingerprintRecipe::kSamples, FingerprintRecipe::kTimeOfChange,
        FingerprintRecipe::kEveryByte}) {
    TF_ASSIGN_OR_RETURN(const std::string made, make(tried));
    if (made == stored) return true;
  }
  return false;
}

StatusOr<bool> Checkpoint::HasFingerprint(std::string_view fingerprint,
                                          const Workers& workers) const {
  return AnyRecipeGives(fingerprint, [&](FingerprintRecipe recipe) {
    return Fingerprint(recipe, workers);
  });
}

}  // namespace ckpt
