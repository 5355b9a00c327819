#include "cc/formats/safetensors/safetensors.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "cc/catalog/limits.h"
#include "cc/catalog/validate.h"
#include "cc/formats/archive.h"
#include "cc/formats/json_object.h"
#include "cc/formats/sharded.h"

namespace ckpt {
namespace {

const absl::flat_hash_map<std::string, DataType>& SafetensorsDtypes() {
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
  return *kDtypes;
}

DataType DtypeNamed(const std::string& name) {
  const auto found = SafetensorsDtypes().find(name);
  return found == SafetensorsDtypes().end() ? tensorflow::DT_INVALID
                                            : found->second;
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

void AddMetadata(const Json::Value& object, Metadata& metadata) {
  for (auto item = object.begin(); object.isObject() && item != object.end();
       ++item) {
    if (item->isString()) metadata[item.name()] = item->asString();
  }
}

StatusOr<std::vector<Entry>> ReadEntries(const FilePtr& file,
                                         Metadata& metadata) {
  uint64_t json_size = 0;
  if (file->size() < sizeof json_size)
    return DataLoss("it has only ", file->size(), " bytes");
  TF_RETURN_IF_ERROR(
      file->Read(0, sizeof json_size, reinterpret_cast<char*>(&json_size)));
  if (json_size > file->size() - sizeof json_size)
    return DataLoss("its header of ", json_size,
                    " bytes passes the end of its ", file->size(), " bytes");
  const uint64_t data_offset = sizeof json_size + json_size;
  std::vector<Entry> entries;
  std::vector<Claim> claims;
  // Growing would hold the entries twice. No valid one takes less text than
  // this.
  constexpr uint64_t kShortestEntry = 48;
  entries.reserve(std::min(json_size, kMaxJsonBytes) / kShortestEntry);
  TF_RETURN_IF_ERROR(VisitJsonObject(
      *file, sizeof json_size, json_size, [&](const Json::Value& members) {
        for (auto member = members.begin(); member != members.end(); ++member) {
          if (member.name() == "__metadata__") {
            AddMetadata(*member, metadata);
            continue;
          }
          if (entries.size() == kMaxEntries)
            return PastLimit("it passes the limit of ", kMaxEntries,
                             " tensors");
          Entry& entry = entries.emplace_back(Entry{member.name()});
          const std::optional<Dims> offsets =
              member->isObject() ? Counts((*member)["data_offsets"])
                                 : std::nullopt;
          if (!offsets || offsets->size() != 2 ||
              offsets->front() > offsets->back()) {
            MarkUnreadable(
                entry, DataLoss("its header entry lacks valid data_offsets"));
            continue;
          }
          claims.push_back({static_cast<uint64_t>(offsets->front()),
                            static_cast<uint64_t>(offsets->back()),
                            entries.size() - 1});
          MarkUnreadable(entry, ReadEntry(*member, file, data_offset,
                                          claims.back(), entry));
        }
        return OkStatus();
      }));
  TF_RETURN_IF_ERROR(
      CheckClaims(std::move(claims), file->size() - data_offset, entries));
  TF_RETURN_IF_ERROR(SortEntries(entries));
  return entries;
}

class SafetensorsFormat : public Format {
 public:
  SafetensorsFormat() : Format(kSafetensorsTraits) {}

  bool Recognizes(const FileHead& head) const override {
    // A header's length has zero high bytes, and JSON follows.
    const std::string& bytes = head.bytes;
    if (bytes.size() > 8 && bytes.substr(4, 4) == std::string(4, '\0') &&
        bytes[std::min(bytes.find_first_not_of(" \t\r\n", 8), bytes.size())] ==
            '{')
      return true;
    return NamedLike(head, ".safetensors");
  }

  MainFile ListedAs(const std::string& path) const override {
    return absl::EndsWith(path, ".safetensors") ? MainFile(path) : std::nullopt;
  }

  StatusOr<Catalog> Open(const std::string& path, FileOpener open,
                         const Workers&) const override {
    TF_ASSIGN_OR_RETURN(const FilePtr file, open(path, FileRole::kData));
    return ReadSafetensors(file);
  }
};

class ShardedSafetensorsFormat : public ShardedFormat {
 public:
  ShardedSafetensorsFormat()
      : ShardedFormat(kSafetensorsTraits, {".safetensors"}, ReadSafetensors) {}

  StatusOr<MainFile> NamedAs(const std::string& path) const override {
    return absl::EndsWith(path, ".json") ? MainFile(path) : std::nullopt;
  }
};

}  // namespace

std::string_view SafetensorsName(DataType dtype) {
  for (const auto& [name, known] : SafetensorsDtypes()) {
    if (known == dtype) return name;
  }
  return "";
}

StatusOr<Catalog> ReadSafetensors(const FilePtr& file) {
  Catalog catalog{{}, {file}};
  StatusOr<std::vector<Entry>> entries = ReadEntries(file, catalog.metadata);
  if (!entries.ok()) return WithContext(entries.status(), Quote(file->path()));
  catalog.entries = *std::move(entries);
  return catalog;
}

const Format* NewSafetensorsFormat() { return new SafetensorsFormat; }
const Format* NewShardedSafetensorsFormat() {
  return new ShardedSafetensorsFormat;
}

}  // namespace ckpt
