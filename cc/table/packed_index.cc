#include "cc/table/packed_index.h"

#include "cc/checkpoint/delta_rows.h"
#include "cc/read/slices.h"
#include "cc/read/stored_rows.h"
#include "cc/table/key_index_builder.h"
#include "cc/table/mapped_parts.h"

namespace ckpt {
namespace {

Status CheckFindsEveryKey(const CheckpointPtr& checkpoint,
                          const Workers& workers) {
  if (checkpoint->packed() == nullptr || checkpoint->FindKey("keys") == nullptr)
    return OkStatus();
  TF_ASSIGN_OR_RETURN(const KeyIndex index,
                      OpenPackedIndex(checkpoint, workers));
  int64_t first = 0;
  std::vector<int64_t> rows;
  // The keys come by their own lengths, so this checks the stored ends too.
  return Scan(
      *checkpoint->FindKey("keys"), workers,
      [&](const void* keys, int64_t count) {
        rows.resize(count);
        TF_RETURN_IF_ERROR(index.FindAll(keys, count, rows.data(), workers));
        for (const int64_t row : rows) {
          if (row != first++)
            return DataLoss("the index of ", Quote(checkpoint->path()),
                            " does not find the key of row ", first - 1);
        }
        return OkStatus();
      });
}

// Indexes the keys from row `first` on.
StatusOr<KeyIndex> BuildDistinct(const Entry& keys, int64_t first,
                                 const Workers& workers) {
  TF_RETURN_IF_ERROR(CheckHasRows(keys));
  if (!IsKeyType(keys.dtype) || keys.shape.size() != 1)
    return InvalidArgument(Describe(keys), " is not a vector of keys");
  Column column(keys.dtype);
  const auto append = [&](const void* elements, int64_t count) {
    return column.Append(elements, count);
  };
  Elements buffer(keys.dtype);
  TF_RETURN_IF_ERROR(
      first == 0 ? Scan(keys, workers, append)
                 : workers.Waiting(1).ForRanges(
                       keys.shape[0] - first, 1 << 16,
                       [&](int64_t begin, int64_t end) {
                         void* const part = buffer.Resize(end - begin);
                         TF_RETURN_IF_ERROR(StoredRows(keys).ReadRows(
                             first + begin, first + end, part, workers));
                         return append(part, end - begin);
                       }));
  TF_ASSIGN_OR_RETURN(
      KeyIndex index,
      BuildKeyIndex(std::move(column), Column(keys.dtype), {}, workers));
  if (index.size() < index.rows())
    return DataLoss(Describe(keys), " has a key twice");
  return index;
}

StatusOr<KeyIndex> OpenDeltaIndex(const Entry& keys, const Workers& workers) {
  TF_ASSIGN_OR_RETURN(const RowPlaces* places, PlacesOf(keys, workers));
  TF_ASSIGN_OR_RETURN(const KeyIndex added,
                      BuildDistinct(keys, places->kept, workers));
  const DeltaLayout& lowest = *places->layers[0].view->delta;
  if (!lowest.base) return added;
  TF_ASSIGN_OR_RETURN(KeyIndex root,
                      OpenKeyIndex(lowest.base, lowest.parts.base.keys,
                                   lowest.base_size, workers));
  return added.After(std::move(root), places->removed);
}

}  // namespace

StatusOr<KeyIndex> OpenKeyIndex(const CheckpointPtr& checkpoint,
                                std::string_view name, int64_t rows,
                                const Workers& workers) {
  if (name.empty()) return KeyIndex::OfRowNumbers(rows);
  TF_ASSIGN_OR_RETURN(const Entry* keys, checkpoint->Find(name));
  if (keys->shape != Dims{rows})
    return InvalidArgument(Describe(*keys), " is not a vector of ", rows,
                           " keys");
  return checkpoint->packed() != nullptr && keys->name == "keys"
             ? OpenPackedIndex(checkpoint, workers)
             : BuildDistinct(*keys, 0, workers);
}

StatusOr<KeyIndex> OpenPackedIndex(const CheckpointPtr& checkpoint,
                                   const Workers& workers) {
  const PackedLayout* packed = checkpoint->packed();
  const Entry* keys = checkpoint->FindKey("keys");
  if (packed == nullptr || keys == nullptr)
    return InvalidArgument(
        Quote(checkpoint->path()),
        packed == nullptr
            ? " is not a packed table; `tfckpt pack` makes one"
            : " was packed without keys, so its rows have only numbers");
  if (packed->delta) return OpenDeltaIndex(*keys, workers);
  const bool strings = keys->dtype == tensorflow::DT_STRING;
  std::vector<const Entry*> entries = {packed->Part(kPackedSlots), keys};
  if (strings) entries.push_back(packed->Part(kPackedKeyEnds));
  const Status unfit = DataLoss("the index of ", Quote(checkpoint->path()),
                                " does not fit its keys");
  for (const Entry* entry : entries) {
    if (entry == nullptr) return unfit;
    TF_RETURN_IF_ERROR(entry->error);
    if (entry->shape.size() != 1 || !MappedParts::CanMap(*entry)) return unfit;
  }
  Slots slots{nullptr, packed->header.capacity, packed->header.seed};
  if (!IsKeyType(keys->dtype) || entries[0]->dtype != tensorflow::DT_UINT64 ||
      slots.capacity < 1 || slots.capacity > entries[0]->shape[0] ||
      entries[0]->shape[0] != slots.count())
    return unfit;

  TF_ASSIGN_OR_RETURN(const auto storage,
                      MappedParts::Of(entries, checkpoint, workers));
  const std::vector<std::string_view>& mapped = storage->bytes();
  slots.data = mapped[0].data();
  ColumnView view{keys->dtype, strings ? 0 : ElementSize(keys->dtype),
                  keys->shape[0], mapped[1]};
  if (strings && view.size > 0) {
    view.ends = mapped[2].data();
    view.wide_ends = entries[2]->dtype == tensorflow::DT_UINT64;
    // The text ends the stored strings, after their lengths.
    TF_RETURN_IF_ERROR(storage->Read(workers, [&] {
      const uint64_t text = view.StringEnd(view.size - 1);
      view.bytes = mapped[1].substr(mapped[1].size() -
                                    std::min<uint64_t>(text, mapped[1].size()));
      return text <= mapped[1].size() ? OkStatus() : unfit;
    }));
  }
  return KeyIndex(view, slots, /*left_out=*/nullptr, view.size, storage);
}

StatusOr<std::map<std::string, Status>> VerifyPartsAndIndex(
    const CheckpointPtr& checkpoint, const Workers& workers) {
  TF_ASSIGN_OR_RETURN(auto damaged, checkpoint->VerifyParts(workers));
  const Status index =
      damaged.empty() ? CheckFindsEveryKey(checkpoint, workers) : OkStatus();
  if (!absl::IsDataLoss(index)) TF_RETURN_IF_ERROR(index);
  if (!index.ok()) damaged[std::string(kPackedSlots)] = index;
  return damaged;
}

Status VerifyWithIndex(const CheckpointPtr& checkpoint,
                       const Workers& workers) {
  TF_RETURN_IF_ERROR(checkpoint->Verify(workers));
  return CheckFindsEveryKey(checkpoint, workers);
}

}  // namespace ckpt
