// A safetensors file:
//
//   u64-N  N-bytes-of-JSON  data
//
// The JSON maps each name to its dtype, shape and data_offsets. Nothing has a
// checksum, so the rule that the tensors tile the data is the only guard.

#include <algorithm>
#include <map>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_split.h"
#include "cc/catalog/limits.h"
#include "cc/catalog/validate.h"
#include "cc/formats/formats.h"
#include "cc/formats/json_object.h"

namespace ckpt {
namespace {

DataType DtypeNamed(const std::string& name) {
  using namespace tensorflow;
  static const auto* const kDtypes =
      new absl::flat_hash_map<std::string, DataType>{
          {"BOOL", DT_BOOL},
          {"U8", DT_UINT8},
          {"I8", DT_INT8},
          {"U16", DT_UINT16},
          {"I16", DT_INT16},
          {"U32", DT_UINT32},
          {"I32", DT_INT32},
          {"U64", DT_UINT64},
          {"I64", DT_INT64},
          {"F16", DT_HALF},
          {"BF16", DT_BFLOAT16},
          {"F32", DT_FLOAT},
          {"F64", DT_DOUBLE},
          {"C64", DT_COMPLEX64},
          {"F8_E5M2", DT_FLOAT8_E5M2},
          {"F8_E4M3", DT_FLOAT8_E4M3FN},
          {"F8_E4M3FNUZ", DT_FLOAT8_E4M3FNUZ},
          {"F8_E5M2FNUZ", DT_FLOAT8_E5M2FNUZ}};
  const auto found = kDtypes->find(name);
  return found == kDtypes->end() ? DT_INVALID : found->second;
}

std::optional<Dims> Counts(const Json::Value& array) {
  if (!array.isArray()) return std::nullopt;
  Dims counts;
  for (const Json::Value& value : array) {
    if (value.type() == Json::realValue || !value.isInt64() ||
        value.asInt64() < 0)
      return std::nullopt;
    counts.push_back(value.asInt64());
  }
  return counts;
}

// The data that an entry claims, counted from the end of the JSON.
struct Claim {
  uint64_t begin, end;
  size_t entry;
};

Status ReadEntry(const Json::Value& json, const FilePtr& file,
                 uint64_t data_offset, const Claim& claim, Entry& entry) {
  const std::optional<Dims> shape = Counts(json["shape"]);
  if (!shape || !json["dtype"].isString())
    return DataLoss("its header entry lacks a valid dtype or shape");
  const DataType dtype = DtypeNamed(json["dtype"].asString());
  if (dtype == tensorflow::DT_INVALID) {
    TF_RETURN_IF_ERROR(SetTypeAndShape(entry, tensorflow::DT_UINT8, *shape));
    entry.dtype = dtype;
    return absl::UnimplementedError(absl::StrCat(
        "TensorFlow has no dtype for ", Quote(json["dtype"].asString())));
  }
  TF_RETURN_IF_ERROR(SetTypeAndShape(entry, dtype, *shape));
  Piece& piece = entry.pieces.emplace_back(
      Piece{Dims(shape->size()), *shape, file, data_offset + claim.begin,
            claim.end - claim.begin});
  TF_RETURN_IF_ERROR(ValidateStorage(dtype, piece));
  return ValidatePieces(entry);
}

Status CheckClaims(std::vector<Claim> claims, uint64_t data_size,
                   std::vector<Entry>& entries) {
  std::sort(claims.begin(), claims.end(), [](const Claim& a, const Claim& b) {
    return std::tie(a.begin, a.end) < std::tie(b.begin, b.end);
  });
  // A damaged entry explains the hole that it leaves.
  bool explained = claims.size() < entries.size();
  uint64_t claimed = 0;
  const Claim* furthest = nullptr;
  for (const Claim& claim : claims) {
    if (absl::IsDataLoss(entries[claim.entry].error)) {
      explained = true;
      continue;
    }
    claimed += claim.end - claim.begin;
    if (furthest != nullptr &&
        claim.begin < std::min(furthest->end, claim.end)) {
      Entry &first = entries[furthest->entry], &second = entries[claim.entry];
      MarkUnreadable(
          first, DataLoss("its bytes overlap those of ", Quote(second.name)));
      MarkUnreadable(
          second, DataLoss("its bytes overlap those of ", Quote(first.name)));
      explained = true;
    }
    if (furthest == nullptr || claim.end > furthest->end) furthest = &claim;
  }
  if (explained || claimed == data_size) return OkStatus();
  return DataLoss("its tensors take ", claimed, " bytes, but ", data_size,
                  " follow the header");
}

StatusOr<std::vector<Entry>> ReadEntries(const FilePtr& file) {
  uint64_t json_size = 0;
  if (file->size() < sizeof json_size)
    return DataLoss("it has only ", file->size(), " bytes");
  TF_RETURN_IF_ERROR(
      file->Read(0, sizeof json_size, reinterpret_cast<char*>(&json_size)));
  if (json_size > file->size() - sizeof json_size)
    return DataLoss("its header of ", json_size,
                    " bytes passes the end of its ", file->size(), " bytes");
  TF_ASSIGN_OR_RETURN(const Json::Value header,
                      ReadJsonObject(*file, sizeof json_size, json_size));
  if (header.size() > kMaxEntries)
    return PastLimit("it passes the limit of ", kMaxEntries, " tensors");

  const uint64_t data_offset = sizeof json_size + json_size;
  std::vector<Entry> entries;
  std::vector<Claim> claims;
  // JsonCpp keeps members in byte order, which is the catalog's.
  for (auto member = header.begin(); member != header.end(); ++member) {
    if (member.name() == "__metadata__") continue;
    Entry& entry = entries.emplace_back();
    entry.name = member.name();
    const std::optional<Dims> offsets =
        member->isObject() ? Counts((*member)["data_offsets"]) : std::nullopt;
    if (!offsets || offsets->size() != 2 ||
        offsets->front() > offsets->back()) {
      MarkUnreadable(entry,
                     DataLoss("its header entry lacks valid data_offsets"));
      continue;
    }
    claims.push_back({static_cast<uint64_t>(offsets->front()),
                      static_cast<uint64_t>(offsets->back()),
                      entries.size() - 1});
    MarkUnreadable(entry,
                   ReadEntry(*member, file, data_offset, claims.back(), entry));
  }
  TF_RETURN_IF_ERROR(
      CheckClaims(std::move(claims), file->size() - data_offset, entries));
  return entries;
}

// From each tensor's name to its file's.
StatusOr<std::map<std::string, std::string>> ReadWeightMap(const File& json) {
  const StatusOr<Json::Value> root = ReadJsonObject(json, 0, json.size());
  TF_RETURN_IF_ERROR(WithContext(root.status(), Quote(json.path())));
  const Json::Value& weight_map = (*root)["weight_map"];
  if (!weight_map.isObject())
    return DataLoss(Quote(json.path()),
                    " has no weight_map, so it is not a safetensors index");
  std::map<std::string, std::string> files;
  for (auto member = weight_map.begin(); member != weight_map.end(); ++member) {
    const std::string name = member->isString() ? member->asString() : "";
    const std::vector<std::string_view> parts = absl::StrSplit(name, '/');
    if (parts[0].empty() || std::count(parts.begin(), parts.end(), "..") > 0) {
      return DataLoss(Quote(json.path()), " puts ", Quote(member.name()),
                      " in ", Quote(name), ", which is not a file beside it");
    }
    files[member.name()] = name;
  }
  return files;
}

}  // namespace

StatusOr<Catalog> ReadSafetensors(const FilePtr& file) {
  StatusOr<std::vector<Entry>> entries = ReadEntries(file);
  if (!entries.ok()) return WithContext(entries.status(), Quote(file->path()));
  return Catalog{*std::move(entries), {file}};
}

StatusOr<Catalog> ReadShardedSafetensors(const File& json,
                                         OpenSibling open_sibling) {
  TF_ASSIGN_OR_RETURN(const auto weight_map, ReadWeightMap(json));
  Catalog catalog;
  std::map<std::string, StatusOr<Catalog>> shards;
  for (const auto& [name, file_name] : weight_map) {
    const auto [found, added] = shards.try_emplace(file_name);
    StatusOr<Catalog>& shard = found->second;
    if (added) {
      if (shards.size() > kMaxShards)
        return PastLimit(Quote(json.path()), " passes the limit of ",
                         kMaxShards, " shards");
      const StatusOr<FilePtr> file = open_sibling(file_name);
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

StatusOr<std::vector<std::string>> SafetensorsShardNames(const File& json) {
  TF_ASSIGN_OR_RETURN(const auto weight_map, ReadWeightMap(json));
  std::set<std::string> names;
  for (const auto& [tensor, file] : weight_map) names.insert(file);
  return std::vector<std::string>(names.begin(), names.end());
}

}  // namespace ckpt
