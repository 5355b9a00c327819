#include "cc/search/search.h"

#include <algorithm>

#include "cc/embedding/coded_rows.h"

namespace ckpt {

Status CheckIsVector(const char* name, const Dims& shape) {
  if (shape.size() == 1) return OkStatus();
  return InvalidArgument("`", name,
                         "` is one vector for all queries, but has shape ",
                         ShapeText(shape));
}

StatusOr<Dims> BatchShape(const RowSource& rows, Dims shape) {
  const Dims& row = rows.row_shape();
  if (shape.size() < row.size() ||
      !std::equal(row.rbegin(), row.rend(), shape.rbegin()))
    return InvalidArgument("queries of shape ", ShapeText(shape),
                           " do not fit ", NameOf(rows),
                           ", whose rows have shape ", ShapeText(row));
  shape.resize(shape.size() - row.size());
  return shape;
}

StatusOr<Dims> Search::Prepare(const RowSource& rows, Dims shape) {
  if (!rows.has_real_vectors())
    return InvalidArgument(
        "top_k needs vectors of real numbers, but ", NameOf(rows),
        " has rows of ", DtypeName(rows.dtype()), ShapeText(rows.row_shape()));
  if (!(recall > 0 && recall <= 1))
    return InvalidArgument("recall must be above 0 and at most 1, not ",
                           recall);
  const int64_t count = subset ? subset->size() : rows.rows();
  if (k < 0 || (k > count && !pads && !(subset && subset->is_filtered())))
    return InvalidArgument("k is ", k, ", but ", NameOf(rows), " has ", count,
                           " rows");
  if (bias_size >= 0 && metric != Metric::kDot)
    return InvalidArgument("`bias` applies only to the metric \"dot\"");
  TF_ASSIGN_OR_RETURN(shape, BatchShape(rows, std::move(shape)));
  queries = NumElements(shape);
  if (subset) TF_RETURN_IF_ERROR(subset->CheckListsFit(queries));
  shape.push_back(k);
  return shape;
}

}  // namespace ckpt
