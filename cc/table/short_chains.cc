#include "cc/table/short_chains.h"

#include "absl/algorithm/container.h"
#include "cc/checkpoint/delta_rows.h"
#include "cc/io/directory.h"
#include "cc/read/stored_rows.h"
#include "cc/table/memory_rows.h"
#include "cc/table/packed_index.h"
#include "cc/table/packed_writer.h"

namespace ckpt {
namespace {

// Whether one delta over the root can have the same rows and keys.
bool Collapses(const RowPlaces& places, const RowPlaces* key_places) {
  const DeltaView::Kind kind = places.layers.back().view->kind;
  if (!absl::c_all_of(places.layers, [&](const RowPlaces::Layer& layer) {
        return layer.view->kind == kind;
      }))
    return false;
  if (kind == DeltaView::kById)
    return key_places == nullptr && places.SoleInitial() &&
           places.kept == std::min(places.root_rows, places.rows);
  return key_places != nullptr
             ? key_places->layers.size() == places.layers.size()
             : places.layers[0].view->delta->parts.base.keys.empty();
}

// Without `keys`, those are numbers.
Status Collapse(const RowPlaces& places, const Entry* keys, const Entry& values,
                const std::string& prefix, const Workers& workers) {
  const DeltaView& top = *places.layers.back().view;
  const DeltaLayout& lowest = *places.layers[0].view->delta;
  DeltaContents delta{top.delta->parts.header, lowest.parts.base, {1}};
  if (lowest.base) {
    delta.base.path = lowest.base->path(), delta.scales = {places.scale};
    delta.base.relative_path = Basename(delta.base.path);
    delta.base.merged_from.clear();
  }
  delta.header.rule = 0, delta.header.rows = -1;
  if (top.kind == DeltaView::kById) {
    delta.header.rows = places.rows;
    delta.header.initial = places.SoleInitial()->Times(
        delta.scales[0] > 1e-30f ? 1 / delta.scales[0] : 1);
  }
  const std::vector<int64_t>& listed = places.listed.rows();
  std::vector<int64_t> base_rows;
  for (const int64_t row : listed)
    base_rows.push_back(row < places.kept ? places.removed.NthOther(row) : -1);
  const auto keys_in = [](const Entry* entry, int64_t rows) {
    return entry != nullptr ? std::make_unique<StoredRows>(*entry)
                            : RowNumbers(rows);
  };
  const Entry* root_keys = nullptr;
  if (keys != nullptr) {
    TF_ASSIGN_OR_RETURN(const RowPlaces* found, PlacesOf(*keys, workers));
    root_keys = found->root;
  }
  const auto own_keys = keys_in(keys, places.rows),
             removed_keys = root_keys || lowest.base
                                ? keys_in(root_keys, places.root_rows)
                                : keys_in(keys, 0);
  const StoredRows rows(values);
  delta.tensors = {StreamOfRows("keys", *own_keys, listed, workers),
                   Listed("base_rows", std::move(base_rows)),
                   StreamOfRows("values", rows, listed, workers),
                   NoState(listed.size()),
                   StreamOfRows("removed_keys", *removed_keys,
                                places.removed.rows(), workers),
                   Listed("removed_rows", places.removed.rows())};
  return delta.Write(prefix);
}

}  // namespace

TensorStream StreamOfRows(std::string name, const RowSource& rows,
                          absl::Span<const int64_t> ids,
                          const Workers& workers) {
  Dims shape = rows.row_shape();
  shape.insert(shape.begin(), ids.size());
  return {std::move(name), rows.dtype(), shape,
          [&rows, ids, workers](ChunkVisitor visit) {
            Elements buffer(rows.dtype());
            return workers.Waiting(1).ForRanges(
                ids.size(), (1 << 19) / (rows.width() + 7) + 1,
                [&](int64_t begin, int64_t end) {
                  const int64_t count = (end - begin) * rows.width();
                  void* const out = buffer.Resize(count);
                  TF_RETURN_IF_ERROR(rows.Gather(
                      ids.subspan(begin, end - begin), out, workers));
                  return visit(out, count);
                });
          }};
}

TensorStream NoState(int64_t rows) {
  return {"state", tensorflow::DT_FLOAT, {rows, 0}, [](ChunkVisitor) {
            return OkStatus();
          }};
}

StatusOr<CheckpointPtr> ShortenChain(const CheckpointPtr& top,
                                     std::string_view keys, const Entry& values,
                                     const std::string& prefix,
                                     const Workers& workers) {
  const Entry* const key_entry = keys.empty() ? nullptr : top->FindKey(keys);
  TF_ASSIGN_OR_RETURN(const RowPlaces* places, PlacesOf(values, workers));
  const RowPlaces* key_places = nullptr;
  if (key_entry != nullptr) {
    TF_ASSIGN_OR_RETURN(key_places, PlacesOf(*key_entry, workers));
  }
  OpenOptions options = top->options();
  options.fingerprint.clear(), options.earlier = top;
  if (places != nullptr && Collapses(*places, key_places)) {
    TF_RETURN_IF_ERROR(Collapse(*places, key_entry, values, prefix, workers));
    // The root may be gone from its path.
    if (auto opened = Checkpoint::Open(prefix, options, workers); opened.ok())
      return opened;
  }
  TF_ASSIGN_OR_RETURN(const KeyIndex index,
                      OpenKeyIndex(top, keys, values.shape[0], workers));
  TF_RETURN_IF_ERROR(WritePacked(prefix, keys.empty() ? nullptr : &index,
                                 StoredRows(values), {}, workers)
                         .status());
  return Checkpoint::Open(prefix, options, workers);
}

}  // namespace ckpt
