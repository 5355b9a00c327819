#include "cc/tf/shares/server_link.h"
#include "cc/tf/table/table_resource.h"
#include "cc/tf/training/embedding_resource.h"
#include "cc/training/adopting.h"
#include "cc/training/publishing.h"

namespace ckpt {
namespace {

template <typename T, typename Element = T>
std::vector<T> ListInput(OpKernelContext* ctx, int input) {
  const auto elements = Flat<Element>(ctx->input(input));
  return {elements.begin(), elements.end()};
}

Status PublishColumns(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto open, OpenedInput(ctx));
  Publishing request{{},
                     "",
                     ListInput<std::string, tstring>(ctx, 2),
                     ListInput<int64_t>(ctx, 3),
                     open->dtype};
  TF_ASSIGN_OR_RETURN(request.prefix, StringInput(ctx, 1));
  std::string metric;
  TF_RETURN_IF_ERROR(
      ReadAttrs(ctx, "columns", request.columns, "index", metric));
  if (!metric.empty()) request.index = MetricNamed(metric);
  TF_ASSIGN_OR_RETURN(const Published published,
                      Publish(*open->rows, request, WorkersOf(ctx)));
  std::vector<std::string> tops, files;
  std::vector<int64_t> initials, file_columns;
  for (size_t n = 0; n < published.tops.size(); ++n) {
    tops.push_back(published.tops[n]->path());
    for (const int64_t number : published.initials[n].Numbers())
      initials.push_back(number);
    for (const auto& [path, file] : published.tops[n]->files())
      files.push_back(path), file_columns.push_back(n);
  }
  int output = 0;
  for (const Tensor& result :
       {VectorTensor<tstring>(tops), VectorTensor<int64_t>(initials),
        VectorTensor<int64_t>(published.mark), Tensor(published.changed_rows),
        Tensor(published.rows), Tensor(published.steps),
        VectorTensor<int64_t>(published.sightings),
        VectorTensor<tstring>(files), VectorTensor<int64_t>(file_columns)})
    ctx->set_output(output++, result);
  return OkStatus();
}

Status AdoptColumns(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto table, EmbeddingInput(ctx));
  TF_ASSIGN_OR_RETURN(const int64_t* steps, ScalarInput<int64_t>(ctx, 3));
  Adoption adoption{{},
                    ListInput<std::string, tstring>(ctx, 1),
                    {},
                    *steps,
                    ListInput<int64_t>(ctx, 4)};
  TF_RETURN_IF_ERROR(ReadAttrs(ctx, "columns", adoption.columns, "verify",
                               adoption.verify, "warms_up", adoption.warms_up));
  TF_ASSIGN_OR_RETURN(adoption.spread, SpreadOverServers(ctx));
  const auto numbers = Flat<int64_t>(ctx->input(2));
  for (size_t at = 0; at + 4 <= numbers.size(); at += 4) {
    const auto initial = InitialRows::Of(&numbers[at]);
    if (!initial) return InvalidArgument("there are no such initial rows");
    adoption.initials.push_back(*initial);
  }
  TF_ASSIGN_OR_RETURN(const auto mark, Adopt(*table, adoption, WorkersOf(ctx)));
  ctx->set_output(0, VectorTensor<int64_t>(mark));
  return OkStatus();
}

Status OutputStats(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto* handle,
                      ScalarInput<tensorflow::ResourceHandle>(ctx, 0));
  const auto* counted = dynamic_cast<const Counted*>(handle->resource().get());
  if (counted == nullptr)
    return InvalidArgument("this resource counts nothing");
  int64_t rows;
  MutableRows::Holdings held{};
  if (const auto* embedding = dynamic_cast<const EmbeddingResource*>(counted)) {
    TF_ASSIGN_OR_RETURN(const auto open, embedding->opened());
    const MutableRows::Counts counts = open->rows->counts();
    rows = counts.base + counts.added, held = open->rows->holdings();
  } else if (const auto* table = dynamic_cast<const TableResource*>(counted)) {
    rows = table->size(), held.private_bytes = table->MemoryUsed();
  } else {
    TF_ASSIGN_OR_RETURN(const StoredTensor stored, TensorInput(ctx));
    rows = stored.entry->shape.empty() ? 0 : stored.entry->shape[0];
  }
  int output = 0;
  for (const int64_t count :
       {rows, held.changed, counted->lookups(), counted->unknown_keys(),
        held.evictions, held.private_bytes, held.spilled_bytes})
    ctx->set_output(output++, Tensor(count));
  return OkStatus();
}

CKPT_KERNEL("Ckpt>PublishColumns", PublishColumns);
CKPT_KERNEL("Ckpt>AdoptColumns", AdoptColumns);
CKPT_KERNEL("Ckpt>Stats", OutputStats);

}  // namespace
}  // namespace ckpt
