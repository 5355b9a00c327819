// What Keras writes: an HDF5 file, several with a JSON map, or one in a zip
// archive. A key is a dataset's path.
#include <set>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "cc/catalog/limits.h"
#include "cc/catalog/validate.h"
#include "cc/formats/archive.h"
#include "cc/formats/format.h"
#include "cc/formats/hdf5/hdf5_values.h"
#include "cc/formats/hdf5/layer_names.h"
#include "cc/formats/json_object.h"
#include "cc/io/directory.h"

namespace ckpt {
namespace {

constexpr std::string_view kKerasWeights = "model.weights.h5",
                           kKerasConfig = "config.json";

// Collects the datasets of one or more HDF5 files, and their layers' names.
class Hdf5Walker {
 public:
  Status Add(const FileRange& bytes) {
    Hdf5File file(bytes);
    const auto walk = [&]() -> Status {
      TF_ASSIGN_OR_RETURN(const uint64_t root, file.Root());
      Entry unnamed;
      TF_ASSIGN_OR_RETURN(const bool dataset, Visit(file, root, unnamed));
      return dataset ? DataLoss("its root is not a group") : OkStatus();
    };
    return WithContext(walk(), Quote(bytes.file->path()));
  }

  // Where the weights name no layer, takes the names from open_config(). A
  // missing or damaged config only leaves them without.
  Status NameLayers(absl::FunctionRef<StatusOr<FilePtr>()> open_config) {
    if (!layers_.empty()) return OkStatus();
    const StatusOr<FilePtr> config = open_config();
    if (config.ok()) layers_ = LayerNamesInConfig(**config);
    return IsPassing(config.status()) ? config.status() : OkStatus();
  }

  StatusOr<Catalog> Finish(const std::string& path,
                           std::vector<FilePtr> files) && {
    Catalog catalog{std::move(entries_), std::move(files)};
    catalog.aliases = std::move(aliases_);
    TF_RETURN_IF_ERROR(WithContext(SortEntries(catalog.entries), Quote(path)));
    for (const Entry& entry : catalog.entries) {
      const auto layer = layers_.find(Parent(entry.name));
      if (layer != layers_.end())
        AddAliases(catalog.aliases, entry.name, layer->second,
                   Basename(entry.name));
    }
    return catalog;
  }

 private:
  using Aliases = decltype(Catalog::aliases);

  static void AddAliases(Aliases& aliases, const std::string& key,
                         std::string_view layer, std::string_view weight) {
    aliases.emplace_back(key, absl::StrCat(layer, "/", weight));
    aliases.emplace_back(key, layer);
  }

  // Returns whether the object is a dataset, which then fills in `entry`.
  StatusOr<bool> Visit(Hdf5File& file, uint64_t address, Entry& entry) {
    if (address == kNoAddress) return Hdf5Lacks("an HDF5 link");
    if (absl::c_linear_search(ancestors_, address))
      return DataLoss("its HDF5 groups form a cycle");
    if (ancestors_.size() == kMaxDepth)
      return PastLimit("its HDF5 groups nest past the limit of ", kMaxDepth,
                       " levels");
    TF_ASSIGN_OR_RETURN(const auto header, file.Header(address));
    TF_ASSIGN_OR_RETURN(const auto links, file.Links(header));
    if (!links) {
      // A type that has been given a name has nothing else.
      if (header.size() == 1 && header[0].type == Hdf5Message::kDatatype)
        return false;
      TF_RETURN_IF_ERROR(ReadHdf5Dataset(file, header, entry));
      return true;
    }
    TF_RETURN_IF_ERROR(NoteNames(file, header, entry.name));
    ancestors_.push_back(address);
    const Status status = VisitChildren(file, *links, entry.name);
    ancestors_.pop_back();
    TF_RETURN_IF_ERROR(status);
    return false;
  }

  Status VisitChildren(Hdf5File& file, const std::vector<Hdf5Link>& links,
                       const std::string& group) {
    for (const Hdf5Link& link : links) {
      Entry child{group.empty() ? link.name
                                : absl::StrCat(group, "/", link.name)};
      TF_RETURN_IF_ERROR(file.Spend(child.name.size()));
      if (entries_.size() >= kMaxEntries)
        return PastLimit("it passes the limit of ", kMaxEntries, " tensors");
      const StatusOr<bool> dataset = Visit(file, link.address, child);
      if (file.exhausted()) return dataset.status();
      TF_RETURN_IF_ERROR(KeepOwnError(child, dataset.status()));
      if (dataset.value_or(true)) entries_.push_back(std::move(child));
    }
    return OkStatus();
  }

  Status NoteNames(Hdf5File& file, const std::vector<Hdf5Message>& header,
                   const std::string& group) {
    // Keras 3 numbers a layer's weights in a group "vars", which has its name.
    if (Basename(group) == "vars") {
      TF_ASSIGN_OR_RETURN(const auto names,
                          Hdf5TextAttribute(file, header, "name"));
      if (names.size() == 1) layers_[group] = names[0];
    }
    // Keras 1 and 2 name the group after the layer, and list its weights.
    TF_ASSIGN_OR_RETURN(const auto weights,
                        Hdf5TextAttribute(file, header, "weight_names"));
    for (size_t i = 0; i < weights.size(); ++i) {
      TF_RETURN_IF_ERROR(file.Spend(group.size()));
      AddAliases(aliases_, absl::StrCat(group, "/", weights[i]),
                 Basename(group), absl::StrCat(i));
    }
    return OkStatus();
  }

  std::vector<Entry> entries_;
  Aliases aliases_;
  LayerNames layers_;
  std::vector<uint64_t> ancestors_;
};

constexpr Format::Traits kHdf5Traits = {"HDF5", "a Keras or HDF5 file",
                                        /*has_checksums=*/false, /*rank=*/1};

StatusOr<Catalog> OpenHdf5Files(const std::string& path,
                                const std::vector<std::string>& parts,
                                FileOpener open) {
  Hdf5Walker walker;
  std::vector<FilePtr> files;
  for (const std::string& part : parts) {
    TF_ASSIGN_OR_RETURN(files.emplace_back(), open(part, FileRole::kData));
    TF_RETURN_IF_ERROR(walker.Add({files.back(), 0, files.back()->size()}));
  }
  // It may be part of a model that was saved as a directory.
  if (Basename(path) == kKerasWeights)
    TF_RETURN_IF_ERROR(walker.NameLayers(
        [&] { return OpenFile(JoinPath(Parent(path), kKerasConfig)); }));
  return std::move(walker).Finish(path, std::move(files));
}

class Hdf5Format : public Format {
 public:
  Hdf5Format() : Format(kHdf5Traits) {}

  bool Recognizes(const FileHead& head) const override {
    return absl::StartsWith(head.bytes, kHdf5Magic);
  }

  MainFile ListedAs(const std::string& path) const override {
    return absl::EndsWith(path, ".h5") || absl::EndsWith(path, ".hdf5")
               ? MainFile(path)
               : std::nullopt;
  }

  StatusOr<Catalog> Open(const std::string& path, FileOpener open,
                         const Workers&) const override {
    return OpenHdf5Files(path, {path}, open);
  }
};

// A JSON file whose weight_map gives each group's file, or a list of files.
class ShardedKerasFormat : public Format {
 public:
  ShardedKerasFormat() : Format(kHdf5Traits) {}

  StatusOr<MainFile> NamedAs(const std::string& path) const override {
    // A safetensors index may have any name.
    const bool ours =
        ListedAs(path) && !PartsOf(path, [](const std::string& name, FileRole) {
                             return OpenFile(name);
                           }).empty();
    return ours ? MainFile(path) : std::nullopt;
  }

  MainFile ListedAs(const std::string& path) const override {
    return absl::EndsWith(path, "weights.json") ? MainFile(path) : std::nullopt;
  }

  std::vector<std::string> PartsOf(const std::string& path,
                                   FileOpener open) const override {
    return Shards(path, open).value_or(std::vector<std::string>());
  }

  StatusOr<Catalog> Open(const std::string& path, FileOpener open,
                         const Workers&) const override {
    TF_ASSIGN_OR_RETURN(const auto shards, Shards(path, open));
    return OpenHdf5Files(path, shards, open);
  }

 private:
  static StatusOr<std::vector<std::string>> Shards(const std::string& path,
                                                   FileOpener open) {
    TF_ASSIGN_OR_RETURN(const FilePtr json, open(path, FileRole::kMetadata));
    const StatusOr<Json::Value> root = ReadJsonObject(*json, 0, json->size());
    TF_RETURN_IF_ERROR(WithContext(root.status(), Quote(path)));
    std::set<std::string> shards;
    for (const Json::Value& files : (*root)["weight_map"]) {
      for (Json::ArrayIndex i = 0; i < (files.isArray() ? files.size() : 1);
           ++i) {
        const Json::Value& file = files.isArray() ? files[i] : files;
        const std::string name = file.isString() ? file.asString() : "";
        if (!absl::EndsWith(name, ".h5") || absl::StrContains(name, '/'))
          return DataLoss(Quote(path), " names ", Quote(name),
                          ", which is not an HDF5 file beside it");
        shards.insert(JoinPath(Parent(path), name));
      }
    }
    return std::vector<std::string>(shards.begin(), shards.end());
  }
};

StatusOr<FilePtr> InMemory(const ZipMembers& members, const std::string& name) {
  for (const auto& member : members) {
    if (member->name != name || member->size > kMaxJsonBytes) continue;
    TF_ASSIGN_OR_RETURN(const auto stream, member->Stream());
    TF_ASSIGN_OR_RETURN(std::string text, stream->ReadString(member->size + 1));
    return MemoryFile(name, std::move(text));
  }
  return NotFound(name);
}

class KerasArchiveFormat : public Format {
 public:
  KerasArchiveFormat()
      : Format(
            {"Keras", kHdf5Traits.kind, /*has_checksums=*/true, /*rank=*/1}) {}

  bool Recognizes(const FileHead& head) const override {
    return HasMemberEnding(head, kKerasWeights) || NamedLike(head, ".keras");
  }

  MainFile ListedAs(const std::string& path) const override {
    return absl::EndsWith(path, ".keras") ? MainFile(path) : std::nullopt;
  }

  StatusOr<Catalog> Open(const std::string& path, FileOpener open,
                         const Workers& workers) const override {
    TF_ASSIGN_OR_RETURN(const FilePtr file, open(path, FileRole::kData));
    TF_ASSIGN_OR_RETURN(ZipMembers members, ListZip(file));
    // A layer's assets may hold models of their own, further down.
    const ZipMember* weights = nullptr;
    for (const auto& member : members) {
      if (absl::EndsWith(member->name, kKerasWeights) &&
          (weights == nullptr || member->name.size() < weights->name.size()))
        weights = member.get();
    }
    if (weights == nullptr)
      return DataLoss(Quote(path), " has no ", kKerasWeights);
    TF_ASSIGN_OR_RETURN(const FileRange bytes, weights->Contents(workers));
    Hdf5Walker walker;
    TF_RETURN_IF_ERROR(walker.Add(bytes));
    TF_RETURN_IF_ERROR(walker.NameLayers([&] {
      return InMemory(
          members, absl::StrCat(absl::StripSuffix(weights->name, kKerasWeights),
                                kKerasConfig));
    }));
    TF_ASSIGN_OR_RETURN(Catalog catalog,
                        std::move(walker).Finish(path, {file}));
    for (Entry& entry : catalog.entries) entry.member = weights;
    catalog.members = std::move(members);
    return catalog;
  }
};

}  // namespace

const Format* NewHdf5Format() { return new Hdf5Format; }
const Format* NewShardedKerasFormat() { return new ShardedKerasFormat; }
const Format* NewKerasArchiveFormat() { return new KerasArchiveFormat; }

}  // namespace ckpt
