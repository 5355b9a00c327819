// A V1 shard is one table. The empty key lists its tensors and their slices,
// and each slice's key holds a proto of its values.

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>

#include "absl/strings/match.h"
#include "cc/base/fork_safe.h"
#include "cc/catalog/limits.h"
#include "cc/catalog/validate.h"
#include "cc/formats/format.h"
#include "cc/formats/tensorflow/shard_names.h"
#include "cc/formats/tensorflow/sorted_table.h"
#include "cc/formats/tensorflow/stored_slice.h"
#include "cc/formats/tensorflow/v1_values.h"
#include "cc/io/directory.h"
#include "tensorflow/core/util/saved_tensor_slice.pb.h"

namespace ckpt {
namespace {

using PiecePtr = std::shared_ptr<const Piece>;

// Keeps the slices decoded last, so that reading one in parts decodes it once.
class RecentSlices {
 public:
  // `evicted_unused` says that the slice was kept before and dropped before its
  // next use, so more are being read in step than are kept.
  void Keep(PiecePtr piece, bool evicted_unused) {
    constexpr uint64_t kBudgetBytes = 64 << 20;
    std::vector<PiecePtr> dropped;  // Freed outside the lock.
    std::lock_guard lock(BriefMutex());
    if (evicted_unused)
      always_kept_ = std::max(always_kept_, pieces_.size()) + 1;
    bytes_ += piece->size;
    pieces_.push_back(std::move(piece));
    for (; bytes_ > kBudgetBytes && pieces_.size() > always_kept_;
         pieces_.pop_front())
      bytes_ -= dropped.emplace_back(std::move(pieces_.front()))->size;
  }

 private:
  std::deque<PiecePtr> pieces_;
  size_t always_kept_ = 1;
  uint64_t bytes_ = 0;
};

StatusOr<tensorflow::SavedTensorSlices> ReadValue(const File& file,
                                                  ByteRange block,
                                                  std::string_view key) {
  tensorflow::SavedTensorSlices value;
  bool parsed = false;
  TF_RETURN_IF_ERROR(VisitBlock(
      file, block, [&](std::string_view found, std::string_view bytes) {
        if (found == key)
          parsed = bytes.size() <= INT32_MAX && value.ParseFromString(bytes);
        return OkStatus();
      }));
  if (!parsed)
    return DataLoss("the block at offset ", block.offset,
                    " lacks a V1 record that it should hold");
  return value;
}

struct StoredSlice : Decoder {
  StatusOr<PiecePtr> Decode(bool partial, const Workers& workers) override {
    // The block's own checksum would pass the block of another version too.
    StatusOr<PiecePtr> piece;
    TF_RETURN_IF_ERROR(
        file->digests().Of({block.offset, block.size}).Read(workers, [&] {
          piece = KeptOrRead(partial);
          return piece.status();
        }));
    return piece;
  }

  StatusOr<PiecePtr> KeptOrRead(bool partial) {
    std::lock_guard lock(decoding);
    if (std::lock_guard brief(BriefMutex()); PiecePtr piece = decoded.lock()) {
      kept_unused = false;
      return piece;
    }
    TF_ASSIGN_OR_RETURN(const Revision before, file->CurrentRevision());
    StatusOr<PiecePtr> piece = ReadValues();
    TF_ASSIGN_OR_RETURN(const Revision after, file->CurrentRevision());
    if (before.id != after.id) return file->Changed();
    if (!piece.ok()) return WithContext(piece.status(), Quote(file->path()));
    {
      std::lock_guard brief(BriefMutex());
      decoded = *piece;
    }
    if (partial) recent->Keep(*piece, std::exchange(kept_unused, true));
    return piece;
  }

  StatusOr<PiecePtr> ReadValues() const {
    TF_ASSIGN_OR_RETURN(const auto value, ReadValue(*file, block, key));
    TF_ASSIGN_OR_RETURN(
        std::string bytes,
        DecodeV1Values(value.data().data(), dtype, NumElements(box.extent)));
    auto piece = std::make_shared<Piece>(box);
    piece->size = bytes.size();
    piece->file = MemoryFile(file->path(), std::move(bytes));
    TF_RETURN_IF_ERROR(ValidateStorage(dtype, *piece));
    return piece;
  }

  FilePtr file;
  ByteRange block;
  std::string key;
  DataType dtype;
  Piece box;
  std::shared_ptr<RecentSlices> recent;
  Turn decoding;
  std::weak_ptr<const Piece> decoded;
  bool kept_unused = false;
};

class V1Parser {
 public:
  Status AddShard(const FilePtr& file) {
    TF_ASSIGN_OR_RETURN(const std::vector<TableBlock> blocks,
                        ListBlocks(*file));
    if (blocks.empty()) return DataLoss("it has no list of tensors");
    TF_ASSIGN_OR_RETURN(const auto header,
                        ReadValue(*file, blocks[0].range, ""));
    if (!header.has_meta())
      return DataLoss(
          "it has no list of tensors; a V2 index must be named PREFIX.index");
    TF_RETURN_IF_ERROR(CheckVersion(header.meta().versions()));
    for (const auto& tensor : header.meta().tensor()) {
      if ((slices_ += std::max(tensor.slice_size(), 1)) > kMaxEntries)
        return PastLimit("it passes the limit of ", kMaxEntries,
                         " tensors and slices");
      if ((key_bytes_ += tensor.name().size() * tensor.slice_size()) >
          kMaxCatalogBytes)
        return PastLimit("its names pass the limit of ", kMaxCatalogBytes,
                         " bytes");
      Entry& entry = entries_[std::string(tensor.name())];
      entry.name = tensor.name();
      if (entry.error.ok())
        MarkUnreadable(entry, AddSlices(file, blocks, tensor, entry));
    }
    file_bytes_ += file->size();
    return OkStatus();
  }

  std::vector<Entry> Finish() {
    std::vector<Entry> entries;
    for (auto& [name, entry] : entries_) {
      if (entry.error.ok()) MarkUnreadable(entry, CheckFits(entry));
      if (entry.error.ok()) ValidateSlices(entry, OkStatus());
      entries.push_back(std::move(entry));
    }
    return entries;
  }

 private:
  Status AddSlices(const FilePtr& file, const std::vector<TableBlock>& blocks,
                   const tensorflow::SavedSliceMeta& tensor, Entry& entry) {
    const Dims shape = DimsOf(tensor.shape());
    if (entry.dtype != tensorflow::DT_INVALID &&
        (entry.dtype != tensor.type() || entry.shape != shape)) {
      return DataLoss("its shards disagree on its type or shape");
    }
    TF_RETURN_IF_ERROR(SetTypeAndShape(entry, tensor.type(), shape));
    for (const auto& slice : tensor.slice()) {
      auto stored = std::make_shared<StoredSlice>();
      TF_ASSIGN_OR_RETURN(stored->key, PlaceSlice(entry, slice, stored->box));
      const auto block = std::partition_point(
          blocks.begin(), blocks.end(),
          [&](const TableBlock& b) { return b.last_key < stored->key; });
      if (block == blocks.end())
        return DataLoss("its slice at ", ShapeText(stored->box.start),
                        " is missing from ", Quote(file->path()));
      stored->file = file;
      stored->block = block->range;
      stored->dtype = entry.dtype;
      stored->recent = recent_;
      Piece& piece = entry.pieces.emplace_back(stored->box);
      piece.size = block->range.size;
      piece.decoder = std::move(stored);
    }
    return OkStatus();
  }

  Status CheckFits(const Entry& entry) const {
    // A value takes at least one byte before compression.
    if (static_cast<uint64_t>(NumElements(entry.shape)) >
        file_bytes_ * kMaxExpansion) {
      return DataLoss("shape ", ShapeText(entry.shape), " cannot fit in ",
                      file_bytes_, " bytes");
    }
    return OkStatus();
  }

  std::map<std::string, Entry> entries_;
  const std::shared_ptr<RecentSlices> recent_ =
      std::make_shared<RecentSlices>();
  int64_t slices_ = 0;
  uint64_t key_bytes_ = 0;
  uint64_t file_bytes_ = 0;
};

std::optional<ShardName> V1ShardName(std::string_view path) {
  const auto name = ParseShardName(path);
  return name && !name->is_v2_data() ? name : std::nullopt;
}

class V1Format : public Format {
 public:
  V1Format()
      : Format({"V1", "a TensorFlow checkpoint", /*has_checksums=*/true}) {}

  StatusOr<MainFile> NamedAs(const std::string& path) const override {
    return ListedAs(path);
  }

  bool Recognizes(const FileHead& head) const override {
    return HasTableMagic(*head.file);
  }

  MainFile ListedAs(const std::string& path) const override {
    const auto name = V1ShardName(path);
    return name ? MainFile(name->Path(0)) : std::nullopt;
  }

  // Datasets name their shards in the same way.
  bool IsPlausible(const std::string& path, FileOpener open) const override {
    const auto name = V1ShardName(path);
    for (int shard = 0; name && shard < name->count; ++shard) {
      if (const auto file = open(name->Path(shard), FileRole::kMetadata);
          file.ok())
        return HasTableMagic(**file);
    }
    return true;
  }

  // A single file may have any name, but an unfinished V2 index is a table too.
  bool MayHideAs(const std::string& path) const override {
    return !absl::StrContains(Basename(path), ".index.temp");
  }

  StatusOr<Catalog> Open(const std::string& path, FileOpener open,
                         const Workers&) const override {
    const auto name = V1ShardName(path);
    std::vector<FilePtr> shards(name ? name->count : 1);
    for (size_t i = 0; i < shards.size(); ++i) {
      TF_ASSIGN_OR_RETURN(shards[i],
                          open(name ? name->Path(i) : path, FileRole::kData));
    }
    V1Parser parser;
    for (const FilePtr& shard : shards)
      TF_RETURN_IF_ERROR(
          WithContext(parser.AddShard(shard), Quote(shard->path())));
    return Catalog{parser.Finish(), std::move(shards)};
  }
};

}  // namespace

const Format* NewV1Format() { return new V1Format; }

}  // namespace ckpt
