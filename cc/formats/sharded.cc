#include "cc/formats/sharded.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "cc/catalog/limits.h"
#include "cc/formats/json_object.h"
#include "cc/io/directory.h"

namespace ckpt {
namespace {

// From each tensor's name to its file's.
StatusOr<std::map<std::string, std::string>> ReadWeightMap(
    const std::string& path, FileOpener open) {
  TF_ASSIGN_OR_RETURN(const FilePtr json, open(path, FileRole::kMetadata));
  const StatusOr<Json::Value> root = ReadJsonObject(*json, 0, json->size());
  TF_RETURN_IF_ERROR(WithContext(root.status(), Quote(path)));
  const Json::Value& weight_map = (*root)["weight_map"];
  if (!weight_map.isObject())
    return DataLoss(Quote(path),
                    " has no weight_map, so it is not an index of shards");
  std::map<std::string, std::string> files;
  for (auto member = weight_map.begin(); member != weight_map.end(); ++member) {
    const std::string name = member->isString() ? member->asString() : "";
    const std::vector<std::string_view> parts = absl::StrSplit(name, '/');
    if (parts[0].empty() || std::count(parts.begin(), parts.end(), "..") > 0) {
      return DataLoss(Quote(path), " puts ", Quote(member.name()), " in ",
                      Quote(name), ", which is not a file beside it");
    }
    files[member.name()] = name;
  }
  return files;
}

}  // namespace

MainFile ShardedFormat::ListedAs(const std::string& path) const {
  for (const std::string_view ending : endings_) {
    // A variant's name may come before the end, as in ".index.fp16.json".
    if (absl::StrContains(Basename(path), absl::StrCat(ending, ".index.")) &&
        absl::EndsWith(path, ".json"))
      return path;
  }
  return std::nullopt;
}

// A download often has every variant's index, and only one's shards.
bool ShardedFormat::IsPlausible(const std::string& path,
                                FileOpener open) const {
  const std::vector<std::string> parts = PartsOf(path, open);
  return parts.empty() || std::any_of(parts.begin(), parts.end(), IsFile);
}

std::vector<std::string> ShardedFormat::PartsOf(const std::string& path,
                                                FileOpener open) const {
  const auto weight_map = ReadWeightMap(path, open);
  if (!weight_map.ok()) return {};
  std::set<std::string> shards;
  for (const auto& [tensor, file] : *weight_map)
    shards.insert(JoinPath(Parent(path), file));
  return {shards.begin(), shards.end()};
}

StatusOr<Catalog> ShardedFormat::Open(const std::string& path, FileOpener open,
                                      const Workers&) const {
  TF_ASSIGN_OR_RETURN(const auto weight_map, ReadWeightMap(path, open));
  Catalog catalog;
  std::map<std::string, StatusOr<Catalog>> shards;
  for (const auto& [name, file_name] : weight_map) {
    const auto [found, added] = shards.try_emplace(file_name);
    StatusOr<Catalog>& shard = found->second;
    if (added) {
      if (shards.size() > kMaxShards)
        return PastLimit(Quote(path), " passes the limit of ", kMaxShards,
                         " shards");
      const StatusOr<FilePtr> file =
          open(JoinPath(Parent(path), file_name), FileRole::kData);
      shard = file.ok() ? read_shard_(*file) : file.status();
      if (file.ok()) catalog.files_without_checksums.push_back(*file);
      if (shard.ok()) {
        catalog.members.insert(catalog.members.end(), shard->members.begin(),
                               shard->members.end());
        catalog.metadata.merge(shard->metadata);
      }
    }
    Entry& entry = catalog.entries.emplace_back(Entry{name});
    entry.error = shard.status();
    if (!shard.ok()) continue;
    if (const Entry* stored = shard->FindKey(name)) {
      entry = *stored;
    } else {
      entry.error = DataLoss("the index puts it in ", Quote(file_name),
                             ", which does not hold it");
    }
  }
  return catalog;
}

}  // namespace ckpt
