#include "cc/checkpoint/candidates.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "cc/formats/foreign.h"
#include "cc/formats/tensorflow/shard_names.h"
#include "cc/io/directory.h"
#include "tensorflow/core/platform/env.h"

namespace ckpt {
namespace {

StatusOr<FilePtr> OpenUnmapped(const std::string& path, FileRole) {
  return OpenFile(path);
}

// Adds the checkpoint that this file's name makes it part of, if any.
bool AddListed(const std::string& path, Formats formats, Candidates& found) {
  for (const Format* format : formats) {
    if (const MainFile main_file = format->ListedAs(path)) {
      found.emplace(*main_file, format);
      return true;
    }
  }
  return false;
}

// Returns the refusal of the largest foreign file that it meets.
Status AddHidden(const std::vector<std::string>& children, Formats formats,
                 Candidates& found) {
  constexpr size_t kMaxInspected = 1000;
  Status refusal;
  uint64_t largest = 0;
  for (size_t i = 0; i < std::min(children.size(), kMaxInspected); ++i) {
    const std::string& path = children[i];
    if (Candidates listed;
        ParseShardName(path) || AddListed(path, formats, listed))
      continue;
    const StatusOr<FilePtr> file = OpenFile(path);
    if (!file.ok()) continue;
    const StatusOr<FileHead> head = FileHead::Of(*file);
    if (!head.ok()) continue;
    if (const Format* format = FormatOf(*head, formats); format == nullptr) {
      // The largest file says most about a directory.
      if (const Status foreign = RefuseForeign(*head);
          !foreign.ok() && (*file)->size() > largest) {
        largest = (*file)->size();
        refusal = foreign;
      }
    } else if (format->MayHideAs(path)) {
      found.emplace(path, format);
    }
  }
  return refusal;
}

}  // namespace

Candidates ListedCandidates(const std::vector<std::string>& children,
                            Formats formats) {
  Candidates named, found;
  for (const std::string& path : children) {
    // macOS leaves a "._" companion beside each file that it copies.
    if (!absl::StartsWith(Basename(path), "._"))
      AddListed(path, formats, named);
  }
  for (const auto& candidate : named) {
    if (!IsDirectory(candidate.first)) found.insert(candidate);
  }
  for (const auto& [path, format] : named) {
    for (const std::string& part : format->PartsOf(path, OpenUnmapped))
      found.erase(part);
  }
  return found;
}

StatusOr<Candidates> BestCandidates(const std::vector<std::string>& children,
                                    Formats formats) {
  Candidates found = ListedCandidates(children, formats), best;
  const Status refusal = AddHidden(children, formats, found);
  if (found.empty()) TF_RETURN_IF_ERROR(refusal);
  if (found.size() > 1) {
    // A pointer in place of an index leaves its shards looking like
    // checkpoints.
    for (const auto& [path, format] : found) {
      if (const auto file = OpenFile(path);
          file.ok() && absl::EndsWith(path, ".json"))
        TF_RETURN_IF_ERROR(RefuseLfsPointer(**file));
    }
    Candidates plausible;
    for (const auto& [path, format] : found) {
      if (format->IsPlausible(path, OpenUnmapped))
        plausible.emplace(path, format);
    }
    if (!plausible.empty()) found = std::move(plausible);
  }
  int best_rank = INT32_MAX;
  for (const auto& [path, format] : found)
    best_rank = std::min(best_rank, format->traits().rank);
  for (const auto& [path, format] : found) {
    if (format->traits().rank == best_rank) best.emplace(path, format);
  }
  return best;
}

Candidates ShardedCandidates(const std::string& pattern, Formats formats) {
  Candidates found;
  for (const std::string& path :
       Children(Parent(pattern)).value_or(std::vector<std::string>())) {
    const auto name = ParseShardName(path);
    // Only what follows the stem is a pattern.
    std::string_view rest = pattern;
    if (!name || !absl::ConsumePrefix(&rest, name->stem)) continue;
    const bool wild = rest.find_first_of("?*") != rest.npos;
    if (rest.empty() ||
        (wild && tsl::Env::Default()->MatchPath(path.substr(name->stem.size()),
                                                std::string(rest))))
      AddListed(path, formats, found);
  }
  return found;
}

const Format* FormatOf(const FileHead& head, Formats formats) {
  for (const Format* format : formats) {
    if (format->Recognizes(head)) return format;
  }
  return nullptr;
}

std::string ListText(const Candidates& candidates) {
  constexpr size_t kMaxListed = 20;
  std::vector<std::string> listed;
  for (const auto& [path, format] : candidates) {
    if (listed.size() == kMaxListed) {
      listed.push_back(
          absl::StrCat("and ", candidates.size() - kMaxListed, " more"));
      break;
    }
    listed.push_back(
        Quote(format == nullptr
                  ? path
                  : absl::StripSuffix(path, format->traits().prefix_suffix)));
  }
  return absl::StrJoin(listed, ", ");
}

}  // namespace ckpt
