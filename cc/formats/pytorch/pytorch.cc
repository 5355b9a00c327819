// PyTorch's files. A tensor's key is its path through the saved object, with a
// dot between the steps.
#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "cc/base/fields.h"
#include "cc/catalog/limits.h"
#include "cc/catalog/validate.h"
#include "cc/formats/archive.h"
#include "cc/formats/pytorch/torch_archive.h"
#include "cc/formats/sharded.h"

namespace ckpt {
namespace {

class TensorFinder {
 public:
  // Shared values make a walk longer than the pickle, so it has a budget.
  TensorFinder(const TorchArchive& archive, uint64_t pickle_bytes,
               std::vector<Entry>& entries)
      : archive_(archive),
        budget_((16 << 20) + 64 * pickle_bytes),
        entries_(entries) {}

  Status Visit(const Pickled& value) {
    if (TorchArchive::IsTensor(value)) return Add(value);
    if (absl::c_linear_search(ancestors_, &value)) return OkStatus();
    if (ancestors_.size() == kMaxDepth)
      return PastLimit("its objects nest past the limit of ", kMaxDepth,
                       " levels");
    ancestors_.push_back(&value);
    TF_RETURN_IF_ERROR(VisitParts(value));
    ancestors_.pop_back();
    return OkStatus();
  }

 private:
  // An object may be pickled with the same tensors in all three places.
  Status VisitParts(const Pickled& value) {
    if (!value.items.empty()) return VisitItems(value);
    const auto& attributes = value.state->items;
    if (attributes.empty()) return VisitItems(*value.arguments);
    TF_RETURN_IF_ERROR(Spend(attributes.size()));
    // A whole torch.nn.Module gets the keys of its state dict.
    bool is_module = false;
    for (size_t i = 1; i < attributes.size(); i += 2) {
      const std::string_view name = attributes[i - 1]->text;
      if (name != "_parameters" && name != "_buffers" && name != "_modules")
        continue;
      is_module = true;
      TF_RETURN_IF_ERROR(VisitItems(*attributes[i]));
    }
    return is_module ? OkStatus() : VisitItems(*value.state);
  }

  Status VisitItems(const Pickled& container) {
    const bool keyed = container.kind != Pickled::kList;
    TF_RETURN_IF_ERROR(Spend(container.items.size()));
    for (size_t i = 0; i < container.items.size() >> keyed; ++i) {
      const Pickled &item = *container.items[keyed ? 2 * i + 1 : i],
                    &key = keyed ? *container.items[2 * i] : Pickled::kNothing;
      if (item.items.empty() && item.kind != Pickled::kCall) continue;
      const size_t before = path_.size();
      if (ancestors_.size() > 1) path_ += '.';
      if (key.kind == Pickled::kText) {
        path_ += key.text;
      } else {
        absl::StrAppend(&path_, key.kind == Pickled::kInteger
                                    ? key.number
                                    : static_cast<int64_t>(i));
      }
      TF_RETURN_IF_ERROR(Spend(path_.size() - before + ancestors_.size()));
      TF_RETURN_IF_ERROR(Visit(item));
      path_.resize(before);
    }
    return OkStatus();
  }

  Status Add(const Pickled& tensor) {
    if (entries_.size() == kMaxEntries)
      return PastLimit("it passes the limit of ", kMaxEntries, " tensors");
    TF_RETURN_IF_ERROR(Spend(sizeof(Entry) + path_.size()));
    Entry& entry =
        entries_.emplace_back(Entry{path_.empty() ? "tensor" : path_});
    return KeepOwnError(entry, archive_.Place(tensor, entry));
  }

  Status Spend(int64_t work) {
    return (budget_ -= work) >= 0
               ? OkStatus()
               : PastLimit(
                     "its objects are repeated past the limit of 64 "
                     "times the size of its pickle");
  }

  const TorchArchive& archive_;
  int64_t budget_;
  std::vector<Entry>& entries_;
  std::vector<const Pickled*> ancestors_;
  std::string path_;
};

StatusOr<Catalog> ReadPyTorch(const FilePtr& file) {
  TF_ASSIGN_OR_RETURN(const TorchArchive archive, TorchArchive::Open(file));
  TF_ASSIGN_OR_RETURN(const std::string pickle, archive.ReadPickleBytes());
  Catalog catalog = archive.NewCatalog();
  const auto find_tensors = [&]() -> Status {
    std::deque<Pickled> values;
    TF_ASSIGN_OR_RETURN(const Pickled* saved, ReadPickle(pickle, values));
    TF_RETURN_IF_ERROR(
        TensorFinder(archive, pickle.size(), catalog.entries).Visit(*saved));
    return SortEntries(catalog.entries);
  };
  TF_RETURN_IF_ERROR(WithContext(find_tensors(), Quote(file->path())));
  return catalog;
}

// A model's folder often has these beside another format, and an index beside
// its shards.
constexpr Format::Traits PyTorchTraits(int rank) {
  return {"PyTorch", "a PyTorch file", /*has_checksums=*/true, rank};
}

class PyTorchFormat : public Format {
 public:
  PyTorchFormat() : Format(PyTorchTraits(/*rank=*/3)) {}

  bool Recognizes(const FileHead& head) const override {
    if (!StartsAsZip(head.bytes)) return false;
    // The pickle usually comes first, which shows also in a truncated file.
    Fields header(head.bytes);
    const uint64_t name_size = header.Skip(26).Number(2);
    return absl::EndsWith(header.Skip(2).Bytes(name_size), "/data.pkl") ||
           (!absl::EndsWith(head.path(), ".keras") &&
            !absl::EndsWith(head.path(), ".npz") &&
            HasMemberEnding(head, "/data.pkl"));
  }

  // Its usual endings say little, least of all ".bin".
  MainFile ListedAs(const std::string&) const override { return std::nullopt; }
  bool MayHideAs(const std::string&) const override { return true; }

  // A trainer saves its arguments in such a file too.
  bool IsPlausible(const std::string& path, FileOpener open) const override {
    const StatusOr<Catalog> catalog = Open(path, open, Workers());
    return !catalog.ok() || !catalog->entries.empty();
  }

  StatusOr<Catalog> Open(const std::string& path, FileOpener open,
                         const Workers&) const override {
    TF_ASSIGN_OR_RETURN(const FilePtr file, open(path, FileRole::kData));
    return ReadPyTorch(file);
  }
};

}  // namespace

const Format* NewPyTorchFormat() { return new PyTorchFormat; }

const Format* NewShardedPyTorchFormat() {
  return new ShardedFormat(PyTorchTraits(/*rank=*/2), {".bin", ".pt", ".pth"},
                           ReadPyTorch);
}

}  // namespace ckpt
