#include "cc/tf/search/search_inputs.h"

#include "cc/embedding/pool.h"
#include "cc/table/key_index.h"

namespace ckpt {
namespace {

using tensorflow::DT_INT32;
using tensorflow::DT_INT64;
using tensorflow::DT_STRING;

StatusOr<tensorflow::OpInputList> ListInput(OpKernelContext* ctx,
                                            const char* name, int most) {
  tensorflow::OpInputList list;
  TF_RETURN_IF_ERROR(ctx->input_list(name, &list));
  if (list.size() <= most) return list;
  return InvalidArgument(name, " takes at most ", most, " tensors");
}

// With `padded`, -1 and the empty string are no keys.
StatusOr<std::vector<int64_t>> RowsNamed(OpKernelContext* ctx,
                                         const Tensor& given,
                                         const RowKeys* keys, bool padded) {
  const DataType dtype = keys != nullptr ? keys->key_dtype() : DT_INT64;
  if (given.dtype() != (dtype == DT_STRING ? DT_STRING : DT_INT64))
    return InvalidArgument("a filter holds ", DtypeName(given.dtype()),
                           ", but the keys are ", DtypeName(dtype));
  const int64_t count = given.NumElements();
  const auto numbers = Flat<int64_t>(given);
  if (keys == nullptr) return std::vector(numbers.begin(), numbers.end());
  std::vector<int32_t> narrow;
  if (dtype == DT_INT32) narrow.assign(numbers.begin(), numbers.end());
  std::vector<int64_t> rows(count);
  TF_RETURN_IF_ERROR(
      keys->RowsOf(dtype == DT_INT32 ? narrow.data() : given.data(), count,
                   rows.data(), WorkersOf(ctx)));
  for (int64_t i = 0; i < count; ++i) {
    if (dtype == DT_STRING ? padded && Flat<tstring>(given)[i].empty()
                           : (padded && numbers[i] == -1) ||
                                 (dtype == DT_INT32 && narrow[i] != numbers[i]))
      rows[i] = kNoRow;
  }
  return rows;
}

Status TakeExclusions(OpKernelContext* ctx, const RowSource& searched,
                      const RowKeys* keys, RowSubset& subset) {
  TF_ASSIGN_OR_RETURN(const auto parts, ListInput(ctx, "exclude", 2));
  if (parts.size() == 0) return OkStatus();
  TF_ASSIGN_OR_RETURN(const auto rows,
                      RowsNamed(ctx, parts[0], keys, parts.size() == 1));
  if (parts.size() == 2)
    return parts[1].dtype() == DT_INT64
               ? subset.Exclude(rows, Flat<int64_t>(parts[1]))
               : InvalidArgument("the splits of `exclude` must be int64");
  return subset.ExcludePadded(rows, DimsOf(parts[0].shape()),
                              ctx->input(1).NumElements() > searched.width());
}

Status TakeAllowed(OpKernelContext* ctx, const RowKeys* keys,
                   RowSubset& subset) {
  TF_ASSIGN_OR_RETURN(const auto parts, ListInput(ctx, "allow", 1));
  if (parts.size() == 0) return OkStatus();
  TF_RETURN_IF_ERROR(CheckIsVector("allow", DimsOf(parts[0].shape())));
  if (parts[0].dtype() == tensorflow::DT_BOOL)
    return subset.AllowWhere(Flat<uint8_t>(parts[0]));
  TF_ASSIGN_OR_RETURN(const auto rows, RowsNamed(ctx, parts[0], keys, false));
  subset.Allow(rows);
  return OkStatus();
}

}  // namespace

StatusOr<Search> SearchOf(OpKernelContext* ctx, const RowSource& rows,
                          const RowKeys* keys) {
  TF_ASSIGN_OR_RETURN(const int64_t* k, ScalarInput<int64_t>(ctx, 2));
  TF_ASSIGN_OR_RETURN(const auto metric, Attr<std::string>(ctx, "metric"));
  Search search{0, *k, MetricNamed(metric)};
  TF_RETURN_IF_ERROR(ReadAttrs(ctx, "recall", search.recall));
  RowSubset& subset =
      keys == nullptr ? search.subset.emplace(rows.rows())
                      : search.subset.emplace(
                            rows.rows(), std::min(keys->size(), rows.rows()),
                            [keys](int64_t row) { return keys->Holds(row); });
  TF_RETURN_IF_ERROR(TakeExclusions(ctx, rows, keys, subset));
  TF_RETURN_IF_ERROR(TakeAllowed(ctx, keys, subset));
  TF_ASSIGN_OR_RETURN(const auto bias, ListInput(ctx, "bias", 1));
  if (bias.size() == 0) return search;
  TF_RETURN_IF_ERROR(CheckIsVector("bias", DimsOf(bias[0].shape())));
  if (bias[0].dtype() != ctx->input_dtype(1))
    return InvalidArgument("`bias` must have the type of the queries");
  search.bias = bias[0].data(), search.bias_size = bias[0].NumElements();
  return search;
}

}  // namespace ckpt
