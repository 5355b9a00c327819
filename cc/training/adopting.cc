#include "cc/training/adopting.h"

#include "absl/algorithm/container.h"
#include "cc/catalog/checksums.h"
#include "cc/checkpoint/delta_rows.h"
#include "cc/read/slices.h"
#include "cc/search/search_index.h"
#include "cc/table/short_chains.h"

namespace ckpt {
namespace {

// A version whose look-ups or searches would fail must never be served.
Status CheckServable(const BaseRows& values, bool warms_up,
                     const Workers& workers) {
  TF_RETURN_IF_ERROR(CheckBeforeServing(values.entry(), workers));
  TF_RETURN_IF_ERROR(
      values.index().storage().Read(workers, [] { return OkStatus(); }));
  TF_ASSIGN_OR_RETURN(const RowPlaces* places,
                      PlacesOf(values.entry(), workers));
  if (const Entry* root = places ? places->root : &values.entry();
      root != nullptr && root->indexed != nullptr &&
      !values.entry().elsewhere) {
    TF_RETURN_IF_ERROR(SearchIndex::Of(*root, workers).status());
    if (warms_up) OverlayOf(values.entry());
  }
  if (warms_up) {
    values.index().storage().MapCachedPages();
    MapCachedPages(values.entry());
  }
  return OkStatus();
}

}  // namespace

Status CheckTogether(const MutableRows& table, absl::Span<const int> columns) {
  if (table.columns()->is_closed()
          ? columns.size() == 1
          : !columns.empty() && absl::c_count(columns, kValues) == 1 &&
                columns[0] == kValues)
    return OkStatus();
  return InvalidArgument(
      "a version takes one column of a Keras weight, or the values and then "
      "the state of a table of any keys");
}

StatusOr<std::shared_ptr<const BaseRows>> OpenTop(
    const MutableRows& table, const VectorColumns& columns, int id,
    const std::string& path, const OpenOptions& options, const Workers& workers,
    const Checkpoint::Spread& spread) {
  TF_ASSIGN_OR_RETURN(const VectorColumn* column, columns.Find(id));
  TF_ASSIGN_OR_RETURN(const auto top,
                      Checkpoint::Open(path, options, workers, spread));
  const bool has_keys = !columns.is_closed() && id == kValues;
  return BaseRows::Open(
      top, has_keys ? "keys" : "",
      columns.is_closed() ? NameOfRowsById(*top) : "values",
      has_keys ? table.options().key_dtype : tensorflow::DT_INT64,
      column->width, workers);
}

StatusOr<MutableRows::Mark> Adopt(MutableRows& table, const Adoption& adoption,
                                  const Workers& workers) {
  TF_RETURN_IF_ERROR(CheckTogether(table, adoption.columns));
  if (adoption.tops.size() != adoption.columns.size() ||
      adoption.initials.size() != adoption.columns.size())
    return InvalidArgument("each column needs a file and its initial rows");
  const auto columns = table.columns();
  MutableRows::Rearrangement changes;
  changes.steps = adoption.steps;
  if (!columns->is_closed()) changes.sightings = adoption.sightings;
  for (size_t n = 0; n < adoption.columns.size(); ++n) {
    const int id = adoption.columns[n];
    TF_ASSIGN_OR_RETURN(const VectorColumn* now, columns->Find(id));
    OpenOptions options{adoption.verify};
    if (now->base) options.earlier = now->base->checkpoint();
    TF_ASSIGN_OR_RETURN(
        const auto top,
        OpenTop(table, *columns, id, adoption.tops[n], options, workers,
                id == kValues ? adoption.spread : nullptr));
    if (id == kValues)
      TF_RETURN_IF_ERROR(CheckServable(*top, adoption.warms_up, workers));
    changes.fresh[id] = {top, adoption.initials[n], 1, -1, now->width};
    changes.fresh[id].stands_alone = !columns->is_closed() && id == kValues;
    if (columns->is_closed()) changes.rows = top->floats().rows();
  }
  TF_RETURN_IF_ERROR(table.Rearrange(changes, workers));
  MutableRows::Mark mark;
  TF_RETURN_IF_ERROR(table.WithNews(adoption.columns, {}, workers,
                                    [&](const MutableRows::News& news) {
                                      mark = news.mark;
                                      return OkStatus();
                                    }));
  return mark;
}

}  // namespace ckpt
