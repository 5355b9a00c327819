#include <numeric>

#include "cc/tf/serving/pool_op.h"
#include "cc/tf/serving/served_rows.h"

namespace ckpt {
namespace {

Status PoolRows(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const BagInputs inputs, BagInputs::Of(ctx));
  Bags bags = inputs.bags(Flat<int64_t>(ctx->input(1)));
  std::vector<int64_t> skipped;
  TF_RETURN_IF_ERROR(
      ReadAttrs(ctx, "skipped", skipped, "allow_missing", bags.allow_missing));
  bags.skipped = skipped;
  return WithRows(ctx, 0, bags.ids, [&](const RowSource& rows) {
    CountLookups(ctx);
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

CKPT_KERNEL("Ckpt>Pool", PoolRows);
CKPT_KERNEL("Ckpt>GroupIntoBags", GroupIntoBags);

}  // namespace
}  // namespace ckpt
