// A V2 checkpoint, or bundle: the table PREFIX.index, which says where each
// tensor lies in the files PREFIX.data-NNNNN-of-NNNNN.

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "cc/base/buffer.h"
#include "cc/catalog/limits.h"
#include "cc/catalog/validate.h"
#include "cc/formats/format.h"
#include "cc/formats/tensorflow/packed.h"
#include "cc/formats/tensorflow/shard_names.h"
#include "cc/formats/tensorflow/sorted_table.h"
#include "cc/formats/tensorflow/stored_slice.h"
#include "cc/io/directory.h"
#include "tensorflow/core/lib/hash/crc32c.h"
#include "tensorflow/core/protobuf/tensor_bundle.pb.h"

namespace ckpt {
namespace {

// Takes the table's keys in order. A partitioned tensor lists its slices, each
// of which is an entry of its own under an encoded key.
class BundleParser {
 public:
  BundleParser(const File& index, FileOpener open)
      : prefix_(absl::StripSuffix(index.path(), kIndexSuffix)), open_(open) {
    // Few entries are smaller. Spare room costs at most a huge page of memory.
    constexpr uint64_t kSmallEntryBytes = 28;
    entries_.reserve(
        std::min<uint64_t>(index.size() / kSmallEntryBytes, 1 << 20));
    AdviseHugePages(entries_.data(), entries_.capacity() * sizeof(Entry));
  }

  Status Add(std::string_view key, std::string_view value) {
    if ((bytes_ += key.size() + value.size()) > kMaxCatalogBytes)
      return PastLimit("the index passes the limit of ", kMaxCatalogBytes,
                       " bytes");
    if (num_shards_ == 0) return ReadHeader(key, value);
    if (key <= (entries_.empty() ? "" : std::string_view(entries_.back().name)))
      return DataLoss("the key ", Quote(key), " is out of order");
    if (entries_.size() == kMaxEntries)
      return PastLimit("it passes the limit of ", kMaxEntries,
                       " tensors and slices");
    Entry& entry = entries_.emplace_back();
    entry.name = key;
    MarkUnreadable(entry, ReadEntry(value, entry));
    return OkStatus();
  }

  StatusOr<Catalog> Finish() {
    if (num_shards_ == 0) return DataLoss("the index has no header");
    std::vector<bool> is_slice(entries_.size());
    for (const auto& [position, proto] : partitioned_)
      Assemble(entries_[position], proto, is_slice);
    const auto was_claimed = [&](const Entry& entry) -> bool {
      return is_slice[&entry - entries_.data()];
    };
    entries_.erase(
        std::remove_if(entries_.begin(), entries_.end(), was_claimed),
        entries_.end());
    return Catalog{std::move(entries_)};
  }

 private:
  Status ReadHeader(std::string_view key, std::string_view value) {
    tensorflow::BundleHeaderProto header;
    if (!key.empty() || !header.ParseFromString(value) ||
        header.num_shards() <= 0 ||
        !header.Endianness_IsValid(header.endianness())) {
      return DataLoss("the index has no valid header");
    }
    if (header.num_shards() > kMaxShards)
      return PastLimit("it has ", header.num_shards(),
                       " shards, and the limit is ", kMaxShards);
    num_shards_ = header.num_shards();
    big_endian_ = header.endianness() == tensorflow::BundleHeaderProto::BIG;
    return CheckVersion(header.version());
  }

  Status ReadEntry(std::string_view value, Entry& entry) {
    if (!proto_.ParseFromString(value))
      return DataLoss("its index entry is unreadable");
    TF_RETURN_IF_ERROR(
        SetTypeAndShape(entry, proto_.dtype(), DimsOf(proto_.shape())));
    if (big_endian_ && entry.dtype == tensorflow::DT_VARIANT)
      return absl::UnimplementedError("big-endian variants cannot be read");
    if (proto_.slices_size() > 0) {
      partitioned_.emplace_back(entries_.size() - 1, proto_);
      return OkStatus();
    }
    Piece& piece = entry.pieces.emplace_back();
    piece.start.resize(entry.shape.size());
    piece.extent = entry.shape;
    TF_ASSIGN_OR_RETURN(piece.file, Shard(proto_.shard_id()));
    piece.offset = proto_.offset();
    piece.size = proto_.size();
    piece.big_endian = big_endian_;
    piece.crc = tensorflow::crc32c::Unmask(proto_.crc32c());
    TF_RETURN_IF_ERROR(ValidateStorage(entry.dtype, piece));
    return ValidatePieces(entry);
  }

  StatusOr<FilePtr> Shard(int shard) {
    if (shard < 0 || shard >= num_shards_)
      return DataLoss("it is in shard ", shard, " of only ", num_shards_);
    const auto [found, added] = shards_.try_emplace(shard);
    if (added)
      found->second =
          open_(DataShardPath(prefix_, shard, num_shards_), FileRole::kData);
    return found->second;
  }

  // Claims every slice even after an error, so that none is listed as a tensor.
  void Assemble(Entry& entry, const tensorflow::BundleEntryProto& proto,
                std::vector<bool>& is_slice) {
    Status status;
    for (const auto& slice : proto.slices())
      status.Update(AddSlice(entry, slice, is_slice));
    ValidateSlices(entry, status);
  }

  Status AddSlice(Entry& entry, const tensorflow::TensorSliceProto& slice,
                  std::vector<bool>& is_slice) {
    Piece box;
    if ((bytes_ += entry.name.size()) > kMaxCatalogBytes)
      return PastLimit("the index passes the limit of ", kMaxCatalogBytes,
                       " bytes");
    TF_ASSIGN_OR_RETURN(const std::string key, PlaceSlice(entry, slice, box));
    const auto stored =
        std::partition_point(entries_.begin(), entries_.end(),
                             [&](const Entry& e) { return e.name < key; });
    const auto broken = [&](const char* how) {
      return DataLoss("its slice at ", ShapeText(box.start), how);
    };
    if (stored == entries_.end() || stored->name != key)
      return broken(" is missing from the index");
    if (is_slice[stored - entries_.begin()])
      return broken(" is listed twice, so they overlap");
    is_slice[stored - entries_.begin()] = true;
    TF_RETURN_IF_ERROR(stored->error);
    if (stored->dtype != entry.dtype || stored->shape != box.extent ||
        stored->pieces.size() > 1)
      return broken(" has another type or shape");
    for (const Piece& piece : stored->pieces)
      entry.pieces.emplace_back(piece).start = box.start;
    return OkStatus();
  }

  const std::string_view prefix_;
  const FileOpener open_;
  int num_shards_ = 0;
  bool big_endian_ = false;
  uint64_t bytes_ = 0;
  absl::flat_hash_map<int, StatusOr<FilePtr>> shards_;
  std::vector<Entry> entries_;
  std::vector<std::pair<size_t, tensorflow::BundleEntryProto>> partitioned_;
  tensorflow::BundleEntryProto proto_;  // Reused, to keep its allocations.
};

StatusOr<Catalog> ParseBundle(const File& index, FileOpener open) {
  if (index.size() > kMaxCatalogBytes)
    return PastLimit("it has ", index.size(), " bytes, and the limit is ",
                     kMaxCatalogBytes);
  TF_ASSIGN_OR_RETURN(const std::vector<TableBlock> blocks, ListBlocks(index));
  BundleParser parser(index, open);
  for (const TableBlock& block : blocks) {
    TF_RETURN_IF_ERROR(VisitBlock(
        index, block.range, [&](std::string_view key, std::string_view value) {
          return parser.Add(key, value);
        }));
  }
  TF_ASSIGN_OR_RETURN(Catalog catalog, parser.Finish());
  TF_RETURN_IF_ERROR(ShowAsPackedTable(catalog));
  return catalog;
}

class V2Format : public Format {
 public:
  V2Format()
      : Format({"V2", "a TensorFlow checkpoint", /*has_checksums=*/true,
                /*rank=*/0, kIndexSuffix}) {}

  StatusOr<MainFile> NamedAs(const std::string& path) const override {
    const auto shard = ParseShardName(path);
    if (!shard || !shard->is_v2_data()) return ListedAs(path);
    const std::string index =
        absl::StrCat(absl::StripSuffix(shard->stem, kDataSuffix), kIndexSuffix);
    if (IsFile(index)) return index;
    return NotFound(Quote(path), " is a data shard, and its index ",
                    Quote(index), " does not exist");
  }

  MainFile ListedAs(const std::string& path) const override {
    return absl::EndsWith(path, kIndexSuffix) ? MainFile(path) : std::nullopt;
  }

  StatusOr<Catalog> Open(const std::string& path, FileOpener open,
                         const Workers&) const override {
    // A save that lands between opening the index and its shards would pair the
    // old index with new data.
    for (int attempt = 0; attempt < 100; ++attempt) {
      TF_ASSIGN_OR_RETURN(const FilePtr index, open(path, FileRole::kMetadata));
      StatusOr<Catalog> catalog = ParseBundle(*index, open);
      TF_ASSIGN_OR_RETURN(const FilePtr now, open(path, FileRole::kMetadata));
      if (now->stamp() != index->stamp()) continue;
      TF_RETURN_IF_ERROR(WithContext(catalog.status(), Quote(path)));
      return catalog;
    }
    return DataLoss(Quote(path), " keeps changing while it is opened");
  }
};

}  // namespace

const Format* NewV2Format() { return new V2Format; }

}  // namespace ckpt
