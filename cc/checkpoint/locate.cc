#include "cc/checkpoint/locate.h"

#include <algorithm>
#include <optional>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "cc/checkpoint/candidates.h"
#include "cc/checkpoint/state_file.h"
#include "cc/formats/foreign.h"
#include "cc/io/directory.h"
#include "tensorflow/core/platform/env.h"

namespace ckpt {
namespace {

// Null where there is none, and an error where there are several.
StatusOr<std::optional<Location>> TheOnly(const Candidates& candidates,
                                          const std::string& path) {
  if (candidates.size() > 1)
    return InvalidArgument(Quote(path), " could mean ", candidates.size(),
                           " checkpoints; pass one of ", ListText(candidates));
  if (candidates.empty()) return std::nullopt;
  return Location{candidates.begin()->second, candidates.begin()->first};
}

// The state file or SavedModel index that settles what a directory means.
std::optional<std::string> DecidingFile(const std::string& directory) {
  for (const char* name : {"checkpoint", "variables/variables.index"}) {
    if (std::string path = JoinPath(directory, name); IsFile(path)) return path;
  }
  return std::nullopt;
}

class Locator {
 public:
  explicit Locator(Formats formats) : formats_(formats) {}

  StatusOr<Location> AnyPath(std::string_view given) const {
    TF_ASSIGN_OR_RETURN(const std::string path, AbsolutePath(given));
    if (const auto prefixed = Prefix(path)) {
      if (!IsDirectory(path)) return *prefixed;
      const StatusOr<Location> inside = Directory(path);
      if (!inside.ok() || inside->path == prefixed->path ||
          inside->format->traits().rank > prefixed->format->traits().rank)
        return *prefixed;
      return InvalidArgument(
          Quote(path), " is both a prefix and a directory; pass ",
          Quote(prefixed->path), " or ", Quote(inside->path));
    }
    if (IsDirectory(path)) return Directory(path);
    if (absl::EndsWith(path, "/") && !absl::EndsWith(path, "://"))
      return AnyPath(path.substr(0, path.find_last_not_of('/') + 1));
    if (IsFile(path)) {
      if (Basename(path) == "saved_model.pb") return Directory(Parent(path));
      return absl::EndsWith(path, ".meta")
                 ? AnyPath(absl::StripSuffix(path, ".meta"))
                 : OneFile(path);
    }
    TF_ASSIGN_OR_RETURN(const auto sharded, Shards(path));
    if (sharded) return *sharded;
    // An unregistered scheme or a lack of permission is worth telling apart.
    tsl::FileStatistics stat;
    const Status status = tsl::Env::Default()->Stat(path, &stat);
    if (!absl::IsNotFound(status) && !absl::IsFailedPrecondition(status))
      TF_RETURN_IF_ERROR(WithContext(status, Quote(path)));
    return NotFound("there is no checkpoint at ", Quote(path),
                    Neighbours(path));
  }

 private:
  std::optional<Location> Prefix(const std::string& prefix) const {
    for (const Format* format : formats_) {
      const std::string path =
          absl::StrCat(prefix, format->traits().prefix_suffix);
      if (path != prefix && IsFile(path)) return Location{format, path};
    }
    return std::nullopt;
  }

  StatusOr<std::optional<Location>> Shards(const std::string& pattern) const {
    return TheOnly(ShardedCandidates(pattern, formats_), pattern);
  }

  StatusOr<Location> OneFile(const std::string& path,
                             bool follow_state = true) const {
    for (const Format* format : formats_) {
      TF_ASSIGN_OR_RETURN(const MainFile main_file, format->NamedAs(path));
      if (main_file) return Location{format, *main_file};
    }
    TF_ASSIGN_OR_RETURN(FilePtr file, OpenFile(path));
    TF_ASSIGN_OR_RETURN(const FileHead head, FileHead::Of(std::move(file)));
    if (const Format* format = FormatOf(head, formats_))
      return Location{format, path};
    TF_RETURN_IF_ERROR(RefuseForeign(head));
    if (!IsStateFile(head))
      return DataLoss(Quote(path), " is not ", KnownKinds(),
                      ", or it is truncated");
    return follow_state ? FollowState(*head.file)
                        : DataLoss("a state file names ", Quote(path),
                                   ", which is a state file too");
  }

  StatusOr<Location> FollowState(const File& file) const {
    TF_ASSIGN_OR_RETURN(
        const std::string contents,
        file.ReadString(0, std::min<uint64_t>(file.size(), 1 << 20)));
    const auto prefixes = StateFilePrefixes(contents, Parent(file.path()));
    TF_RETURN_IF_ERROR(WithContext(prefixes.status(), Quote(file.path())));
    for (const std::string& prefix : *prefixes) {
      if (prefix.find('\0') != prefix.npos) continue;
      if (const auto prefixed = Prefix(prefix)) return *prefixed;
      if (IsFile(prefix)) return OneFile(prefix, /*follow_state=*/false);
      TF_ASSIGN_OR_RETURN(const auto sharded, Shards(prefix));
      if (sharded) return *sharded;
    }
    return NotFound(Quote(file.path()), " names the checkpoint ",
                    Quote(prefixes->front()), ", which does not exist",
                    Neighbours(file.path()));
  }

  StatusOr<Location> Directory(const std::string& directory) const {
    if (const auto file = DecidingFile(directory)) return OneFile(*file);
    TF_ASSIGN_OR_RETURN(const std::vector<std::string> children,
                        Children(directory));
    TF_ASSIGN_OR_RETURN(Candidates candidates,
                        BestCandidates(children, formats_));
    TF_ASSIGN_OR_RETURN(const auto only, TheOnly(candidates, directory));
    // Its contents may yet belie its name.
    if (only) return OneFile(only->path);
    for (const std::string& path : children) {
      if (DecidingFile(path)) candidates.emplace(path, nullptr);
    }
    return NotFound("the directory ", Quote(directory), " holds no checkpoint",
                    candidates.empty() ? "" : "; try " + ListText(candidates));
  }

  std::string Neighbours(const std::string& path) const {
    const Candidates found = ListedCandidates(
        Children(Parent(path)).value_or(std::vector<std::string>()), formats_);
    return found.empty() ? "" : "; that directory holds " + ListText(found);
  }

  std::string KnownKinds() const {
    std::vector<std::string_view> kinds;
    for (const Format* format : formats_) {
      if (!absl::c_linear_search(kinds, format->traits().kind))
        kinds.push_back(format->traits().kind);
    }
    const std::string_view last = kinds.back();
    kinds.pop_back();
    return absl::StrCat(absl::StrJoin(kinds, ", "), kinds.empty() ? "" : " or ",
                        last);
  }

  const Formats formats_;
};

}  // namespace

StatusOr<Location> Locate(std::string_view path, Formats formats) {
  return Locator(formats).AnyPath(path);
}

}  // namespace ckpt
