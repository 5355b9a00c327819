#include "cc/search/search.h"

#include <algorithm>

#include "cc/base/cast.h"
#include "cc/embedding/coded_rows.h"

namespace ckpt {

Status CheckSearchable(const RowSource& rows, const char* purpose) {
  if (IsNumber(rows.dtype()) && !tensorflow::DataTypeIsComplex(rows.dtype()) &&
      !rows.row_shape().empty() && rows.width() > 0)
    return OkStatus();
  return InvalidArgument(purpose, " needs vectors of real numbers, but ",
                         NameOf(rows), " has rows of ", DtypeName(rows.dtype()),
                         ShapeText(rows.row_shape()));
}

Status CheckIsVector(const char* name, const Dims& shape) {
  if (shape.size() == 1) return OkStatus();
  return InvalidArgument("`", name,
                         "` is one vector for all queries, but has shape ",
                         ShapeText(shape));
}

StatusOr<Dims> Search::Prepare(const RowSource& rows, Dims shape) {
  TF_RETURN_IF_ERROR(CheckSearchable(rows, "top_k"));
  const int64_t count = subset ? subset->size() : rows.rows();
  if (k < 0 || (k > count && !pads && !(subset && subset->is_filtered())))
    return InvalidArgument("k is ", k, ", but ", NameOf(rows), " has ", count,
                           " rows");
  if (bias_size >= 0 && metric != Metric::kDot)
    return InvalidArgument("`bias` applies only to the metric \"dot\"");
  const Dims& row = rows.row_shape();
  if (shape.size() < row.size() ||
      !std::equal(row.rbegin(), row.rend(), shape.rbegin()))
    return InvalidArgument("queries of shape ", ShapeText(shape),
                           " do not fit ", NameOf(rows),
                           ", whose rows have shape ", ShapeText(row));
  shape.resize(shape.size() - row.size());
  queries = NumElements(shape);
  if (subset) TF_RETURN_IF_ERROR(subset->CheckListsFit(queries));
  shape.push_back(k);
  return shape;
}

}  // namespace ckpt
