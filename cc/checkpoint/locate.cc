#include "cc/checkpoint/locate.h"

#include <algorithm>
#include <optional>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "cc/checkpoint/state_file.h"
#include "cc/formats/formats.h"
#include "cc/formats/shard_names.h"
#include "cc/formats/sniff.h"
#include "cc/io/directory.h"
#include "tensorflow/core/platform/env.h"
#include "tensorflow/core/platform/path.h"

namespace ckpt {
namespace {

constexpr std::string_view kJsonSuffix = ".safetensors.index.json";

bool IsV1(const std::optional<ShardName>& name) {
  return name && !absl::EndsWith(name->stem, ".data");
}

Location V1Shards(const ShardName& name) {
  Location location{Format::kV1};
  for (int shard = 0; shard < name.count; ++shard)
    location.shards.push_back(name.Path(shard));
  location.path = location.shards[0];
  return location;
}

std::string ListText(const std::set<std::string>& paths) {
  constexpr size_t kMaxListed = 20;
  std::vector<std::string> listed;
  for (const std::string& path : paths) {
    if (listed.size() < kMaxListed)
      listed.push_back(Quote(absl::StripSuffix(path, kIndexSuffix)));
  }
  if (paths.size() > kMaxListed)
    listed.push_back(absl::StrCat("and ", paths.size() - kMaxListed, " more"));
  return absl::StrJoin(listed, ", ");
}

// The Location::path of each checkpoint in a directory that its name gives
// away.
std::set<std::string> NamedCandidates(
    const std::vector<std::string>& children) {
  std::set<std::string> found;
  for (const std::string& path : children) {
    if (const auto name = ParseShardName(path); IsV1(name)) {
      found.insert(name->Path(0));
    } else if (absl::EndsWith(path, kIndexSuffix) ||
               absl::EndsWith(path, ".safetensors") ||
               absl::EndsWith(path, kJsonSuffix)) {
      // macOS leaves a "._" companion beside each file that it copies.
      if (!absl::StartsWith(tsl::io::Basename(path), "._") &&
          !IsDirectory(path))
        found.insert(path);
    }
  }
  for (const std::string& path : children) {
    if (!absl::EndsWith(path, kJsonSuffix)) continue;
    const StatusOr<FilePtr> json = OpenFile(path);
    if (!json.ok()) continue;
    for (const std::string& shard :
         SafetensorsShardNames(**json).value_or(std::vector<std::string>()))
      found.erase(JoinPath(Parent(path), shard));
  }
  return found;
}

std::string Neighbours(const std::string& path) {
  const auto found = NamedCandidates(
      Children(Parent(path)).value_or(std::vector<std::string>()));
  return found.empty() ? "" : "; that directory holds " + ListText(found);
}

Status Ambiguous(const std::string& path,
                 const std::set<std::string>& candidates) {
  return InvalidArgument(Quote(path), " could mean ", candidates.size(),
                         " checkpoints; pass one of ", ListText(candidates));
}

// A V2 prefix, or the stem or pattern of V1 shards. Empty where there is none.
StatusOr<std::optional<Location>> LocatePrefix(const std::string& prefix) {
  if (const std::string index = absl::StrCat(prefix, kIndexSuffix);
      IsFile(index))
    return Location{Format::kBundle, index};
  std::set<std::string> firsts;
  for (const std::string& path :
       Children(Parent(prefix)).value_or(std::vector<std::string>())) {
    const auto name = ParseShardName(path);
    std::string_view pattern = prefix;
    if (!IsV1(name) || !absl::ConsumePrefix(&pattern, name->stem)) continue;
    // Only what follows the stem is a pattern.
    const bool wild = pattern.find_first_of("?*") != pattern.npos;
    if (pattern.empty() ||
        (wild && tsl::Env::Default()->MatchPath(path.substr(name->stem.size()),
                                                std::string(pattern)))) {
      firsts.insert(name->Path(0));
    }
  }
  if (firsts.size() > 1) return Ambiguous(prefix, firsts);
  if (firsts.empty()) return std::nullopt;
  return V1Shards(*ParseShardName(*firsts.begin()));
}

StatusOr<Location> LocateFile(const std::string& path,
                              bool follow_state = true);

StatusOr<Location> FollowStateFile(const File& file) {
  TF_ASSIGN_OR_RETURN(
      const std::string contents,
      file.ReadString(0, std::min<uint64_t>(file.size(), 1 << 20)));
  const auto prefixes = StateFilePrefixes(contents, Parent(file.path()));
  TF_RETURN_IF_ERROR(WithContext(prefixes.status(), Quote(file.path())));
  for (const std::string& prefix : *prefixes) {
    if (prefix.find('\0') != prefix.npos) continue;
    if (IsFile(prefix) && !IsFile(absl::StrCat(prefix, kIndexSuffix)))
      return LocateFile(prefix, /*follow_state=*/false);
    TF_ASSIGN_OR_RETURN(const auto location, LocatePrefix(prefix));
    if (location) return *location;
  }
  return NotFound(Quote(file.path()), " names the checkpoint ",
                  Quote(prefixes->front()), ", which does not exist",
                  Neighbours(file.path()));
}

StatusOr<Location> LocateFile(const std::string& path, bool follow_state) {
  if (absl::EndsWith(path, kIndexSuffix))
    return Location{Format::kBundle, path};
  if (absl::EndsWith(path, ".json"))
    return Location{Format::kShardedSafetensors, path};
  const auto name = ParseShardName(path);
  if (IsV1(name)) return V1Shards(*name);
  if (name) {
    const std::string index =
        absl::StrCat(absl::StripSuffix(name->stem, ".data"), kIndexSuffix);
    if (IsFile(index)) return Location{Format::kBundle, index};
    return NotFound(Quote(path), " is a data shard, and its index ",
                    Quote(index), " does not exist");
  }
  TF_ASSIGN_OR_RETURN(const FilePtr file, OpenFile(path));
  TF_ASSIGN_OR_RETURN(const FileKind kind, Sniff(*file));
  if (kind == FileKind::kV1) return Location{Format::kV1, path, {path}};
  if (kind == FileKind::kSafetensors)
    return Location{Format::kSafetensors, path};
  return follow_state ? FollowStateFile(*file)
                      : DataLoss("a state file names ", Quote(path),
                                 ", which is a state file too");
}

// The state file or SavedModel index that settles what a directory means.
std::optional<std::string> DecidingFile(const std::string& directory) {
  for (const char* name : {"checkpoint", "variables/variables.index"}) {
    if (std::string path = JoinPath(directory, name); IsFile(path)) return path;
  }
  return std::nullopt;
}

StatusOr<Location> LocateDirectory(const std::string& directory) {
  if (const auto file = DecidingFile(directory)) return LocateFile(*file);
  TF_ASSIGN_OR_RETURN(const std::vector<std::string> children,
                      Children(directory));
  std::set<std::string> candidates = NamedCandidates(children);

  // A single V1 file may have any name. Looking inside each file has its limit.
  constexpr size_t kMaxSniffed = 1000;
  Status refusal;
  for (size_t i = 0; i < std::min(children.size(), kMaxSniffed); ++i) {
    const std::string& path = children[i];
    if (candidates.count(path) || ParseShardName(path) ||
        absl::EndsWith(path, ".safetensors") ||
        absl::StrContains(tsl::io::Basename(path), ".index.temp"))
      continue;
    const StatusOr<FilePtr> file = OpenFile(path);
    if (!file.ok()) continue;
    const StatusOr<FileKind> kind = Sniff(**file);
    if (kind.ok() && *kind == FileKind::kV1) candidates.insert(path);
    if (absl::IsInvalidArgument(kind.status())) refusal.Update(kind.status());
  }
  if (candidates.size() == 1) return LocateFile(*candidates.begin());
  if (candidates.size() > 1) return Ambiguous(directory, candidates);
  TF_RETURN_IF_ERROR(refusal);
  for (const std::string& path : children) {
    if (DecidingFile(path)) candidates.insert(path);
  }
  return NotFound("the directory ", Quote(directory), " holds no checkpoint",
                  candidates.empty() ? "" : "; try " + ListText(candidates));
}

}  // namespace

StatusOr<Location> Locate(std::string_view given) {
  TF_ASSIGN_OR_RETURN(std::string path, AbsolutePath(given));
  if (const std::string index = absl::StrCat(path, kIndexSuffix);
      IsFile(index)) {
    if (IsDirectory(path)) {
      const StatusOr<Location> inside = LocateDirectory(path);
      if (inside.ok() && inside->path != index)
        return InvalidArgument(Quote(path),
                               " is both a prefix and a directory; pass ",
                               Quote(index), " or ", Quote(inside->path));
    }
    return Location{Format::kBundle, index};
  }
  if (IsDirectory(path)) return LocateDirectory(path);
  if (absl::EndsWith(path, "/") && !absl::EndsWith(path, "://"))
    return Locate(path.substr(0, path.find_last_not_of('/') + 1));
  if (IsFile(path)) {
    if (absl::EndsWith(path, "/saved_model.pb"))
      return LocateDirectory(Parent(path));
    return absl::EndsWith(path, ".meta")
               ? Locate(absl::StripSuffix(path, ".meta"))
               : LocateFile(path);
  }
  TF_ASSIGN_OR_RETURN(const auto location, LocatePrefix(path));
  if (location) return *location;
  // An unregistered scheme or a lack of permission is worth telling apart.
  tsl::FileStatistics stat;
  const Status status = tsl::Env::Default()->Stat(path, &stat);
  if (!absl::IsNotFound(status) && !absl::IsFailedPrecondition(status))
    TF_RETURN_IF_ERROR(WithContext(status, Quote(path)));
  return NotFound("there is no checkpoint at ", Quote(path), Neighbours(path));
}

}  // namespace ckpt
