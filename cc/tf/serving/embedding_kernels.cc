#include <numeric>

#include "cc/read/stored_rows.h"
#include "cc/search/top_k.h"
#include "cc/tf/serving/pool_op.h"
#include "cc/tf/table/table_resource.h"
#include "cc/tf/tensor/tensor_resource.h"

namespace ckpt {
namespace {

// Runs `use` on the rows of input 0, as the type that its handle serves.
Status WithRows(OpKernelContext* ctx, absl::Span<const int64_t> ids,
                absl::FunctionRef<Status(const RowSource&)> use) {
  TF_ASSIGN_OR_RETURN(const StoredTensor stored, TensorInput(ctx));
  TF_RETURN_IF_ERROR(CheckRowsStored(*stored.entry, ids));
  const StoredRows rows(*stored.entry);
  const bool exact =
      stored.dtype == rows.dtype() ||
      (stored.dtype == tensorflow::DT_FLOAT && HasVectorKernels(rows.dtype()));
  return exact ? use(rows) : use(*CastRows(rows, stored.dtype));
}

Status PoolRows(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const BagInputs inputs, BagInputs::Of(ctx));
  Bags bags = inputs.bags(Flat<int64_t>(ctx->input(1)));
  std::vector<int64_t> skipped;
  TF_RETURN_IF_ERROR(
      ReadAttrs(ctx, "skipped", skipped, "allow_missing", bags.allow_missing));
  bags.skipped = skipped;
  return WithRows(ctx, bags.ids, [&](const RowSource& rows) {
    return OutputPooled(ctx, rows, inputs, bags);
  });
}

Status GroupIntoBags(OpKernelContext* ctx) {
  const auto bag_of_id = Flat<int64_t>(ctx->input(0));
  TF_ASSIGN_OR_RETURN(const int64_t* bags, ScalarInput<int64_t>(ctx, 1));
  TF_RETURN_IF_ERROR(ShapeOf({*bags}).status());
  if (*bags > INT32_MAX)
    return PastLimit("there are ", *bags, " bags, and the limit is ",
                     INT32_MAX);
  std::vector<int64_t> starts(*bags + 1);
  for (const int64_t bag : bag_of_id) {
    if (!IsRow(bag, *bags))
      return InvalidArgument(
          "a sparse index lies outside the dense shape: bag ", bag, " of ",
          *bags);
    ++starts[bag + 1];
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  ctx->set_output(1, VectorTensor<int64_t>(starts));
  TF_ASSIGN_OR_RETURN(Tensor * order,
                      AllocateOutput(ctx, 0, {ctx->input(0).NumElements()}));
  int64_t* const places = static_cast<int64_t*>(order->data());
  for (size_t i = 0; i < bag_of_id.size(); ++i)
    places[starts[bag_of_id[i]]++] = i;
  return OkStatus();
}

// Outputs the scores, and returns the rows.
StatusOr<Tensor> SearchRows(OpKernelContext* ctx, const RowSource& rows,
                            const KeyIndex* index) {
  const Tensor& queries = ctx->input(1);
  TF_ASSIGN_OR_RETURN(const int64_t* k, ScalarInput<int64_t>(ctx, 2));
  TF_ASSIGN_OR_RETURN(const auto metric, Attr<std::string>(ctx, "metric"));
  Search search{0, *k, MetricNamed(metric), index};
  TF_ASSIGN_OR_RETURN(const Dims shape,
                      search.Prepare(rows, DimsOf(queries.shape())));
  TF_ASSIGN_OR_RETURN(Tensor * scores, AllocateOutput(ctx, 0, shape));
  TF_ASSIGN_OR_RETURN(Tensor best, AllocateTensor(tensorflow::DT_INT64, shape));
  const auto run = [&](auto zero) {
    using T = decltype(zero);
    return TopK(rows, search, Flat<T>(queries).data(),
                static_cast<T*>(scores->data()),
                static_cast<int64_t*>(best.data()), WorkersOf(ctx));
  };
  TF_RETURN_IF_ERROR(queries.dtype() == tensorflow::DT_FLOAT ? run(float())
                                                             : run(double()));
  return best;
}

Status TensorTopK(OpKernelContext* ctx) {
  return WithRows(ctx, {}, [&](const RowSource& rows) -> Status {
    TF_ASSIGN_OR_RETURN(const Tensor best, SearchRows(ctx, rows, nullptr));
    ctx->set_output(1, best);
    return OkStatus();
  });
}

Status TableTopK(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto resource, TableInput(ctx));
  TF_ASSIGN_OR_RETURN(const auto table, resource->Get());
  if (ctx->expected_output_dtype(1) != table->key_dtype())
    return InvalidArgument("the table's keys are ",
                           DtypeName(table->key_dtype()));
  TF_ASSIGN_OR_RETURN(const Tensor best,
                      SearchRows(ctx, table->values(), &table->index()));
  TF_ASSIGN_OR_RETURN(Tensor * keys,
                      AllocateOutput(ctx, 1, DimsOf(best.shape())));
  return table->KeysOf(Flat<int64_t>(best), keys->data(), WorkersOf(ctx));
}

CKPT_KERNEL("Ckpt>Pool", PoolRows);
CKPT_KERNEL("Ckpt>GroupIntoBags", GroupIntoBags);
CKPT_KERNEL("Ckpt>TopK", TensorTopK);
CKPT_KERNEL("Ckpt>TableTopK", TableTopK);

}  // namespace
}  // namespace ckpt
