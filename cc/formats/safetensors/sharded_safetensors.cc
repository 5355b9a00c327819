// Several safetensors files, and a JSON file whose weight_map says which of
// them holds each tensor.

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "cc/catalog/limits.h"
#include "cc/formats/foreign.h"
#include "cc/formats/json_object.h"
#include "cc/formats/safetensors/safetensors.h"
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
                    " has no weight_map, so it is not a safetensors index");
  std::map<std::string, std::string> files;
  for (auto member = weight_map.begin(); member != weight_map.end(); ++member) {
    const std::string name = member->isString() ? member->asString() : "";
    const std::vector<std::string_view> parts = absl::StrSplit(name, '/');
    if (parts[0].empty() || std::count(parts.begin(), parts.end(), "..") > 0) {
      return DataLoss(Quote(path), " puts ", Quote(member.name()), " in ",
                      Quote(name), ", which is not a file beside it");
    }
    if (absl::EndsWith(name, ".bin") && absl::EndsWith(path, ".bin.index.json"))
      return RefusePyTorch(JoinPath(Parent(path), name));
    files[member.name()] = name;
  }
  return files;
}

class ShardedSafetensorsFormat : public Format {
 public:
  ShardedSafetensorsFormat() : Format(kSafetensorsTraits) {}

  StatusOr<MainFile> NamedAs(const std::string& path) const override {
    return absl::EndsWith(path, ".json") ? MainFile(path) : std::nullopt;
  }

  MainFile ListedAs(const std::string& path) const override {
    // A variant's name may come before the ending, as in ".index.fp16.json".
    return absl::StrContains(Basename(path), ".safetensors.index.") &&
                   absl::EndsWith(path, ".json")
               ? MainFile(path)
               : std::nullopt;
  }

  // A download often has every variant's index, and only one's shards.
  bool IsPlausible(const std::string& path, FileOpener open) const override {
    const std::vector<std::string> parts = PartsOf(path, open);
    return parts.empty() || std::any_of(parts.begin(), parts.end(), IsFile);
  }

  std::vector<std::string> PartsOf(const std::string& path,
                                   FileOpener open) const override {
    const auto weight_map = ReadWeightMap(path, open);
    if (!weight_map.ok()) return {};
    std::set<std::string> shards;
    for (const auto& [tensor, file] : *weight_map)
      shards.insert(JoinPath(Parent(path), file));
    return {shards.begin(), shards.end()};
  }

  StatusOr<Catalog> Open(const std::string& path, FileOpener open,
                         const Workers&) const override {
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
        shard = file.ok() ? ReadSafetensors(*file) : file.status();
        if (file.ok()) catalog.files_without_checksums.push_back(*file);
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
};

}  // namespace

const Format* NewShardedSafetensorsFormat() {
  return new ShardedSafetensorsFormat;
}

}  // namespace ckpt
