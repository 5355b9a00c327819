#include "cc/tf/common/python_signals.h"
#include "cc/tf/table/fill_table.h"
#include "tensorflow/core/data/root_dataset.h"
#include "tensorflow/core/data/serialization_utils.h"
#include "tensorflow/core/framework/dataset.h"
#include "tensorflow/core/framework/function_handle_cache.h"

namespace ckpt {
namespace {

namespace data = tensorflow::data;

Status ReadElements(OpKernelContext* ctx, const data::DatasetBase* dataset,
                    TensorRows& rows) {
  data::IteratorContext::Params params(ctx);
  tensorflow::FunctionHandleCache functions(params.flr);
  tensorflow::ResourceMgr resources;
  tensorflow::CancellationManager cancellation(ctx->cancellation_manager());
  params.function_handle_cache = &functions;
  params.resource_mgr = &resources;
  params.cancellation_manager = &cancellation;
  data::IteratorContext context(std::move(params));

  // Applies the dataset's options, such as autotuning.
  data::DatasetBase* finalized;
  TF_RETURN_IF_ERROR(data::FinalizeDataset(ctx, dataset, &finalized));
  const tensorflow::core::ScopedUnref unref(finalized);
  std::unique_ptr<data::IteratorBase> iterator;
  TF_RETURN_IF_ERROR(finalized->MakeIterator(&context, /*parent=*/nullptr,
                                             "CkptTable", &iterator));
  const Workers workers = WorkersOf(ctx);
  std::vector<Tensor> element;
  for (int64_t number = 0;; ++number, element.clear()) {
    bool ended;
    TF_RETURN_IF_ERROR(iterator->GetNext(&context, &element, &ended));
    if (ended) return OkStatus();
    TF_RETURN_IF_ERROR(workers.CheckStop());
    const Status status =
        element.size() == 2 ? rows.Add(element[0], element[1], workers)
                            : InvalidArgument("it is not a (key, value) pair");
    if (!status.ok())
      return WithContext(status,
                         absl::StrCat("element ", number, " of the dataset"));
  }
}

// The variant in `handle` keeps the dataset alive.
AddValue DatasetRecipe(const Tensor& handle, const data::DatasetBase* dataset,
                       OpKernelContext* ctx) {
  return [handle, dataset, params = data::SerializationContext::Params(ctx)](
             GraphDefBuilder* builder) -> StatusOr<Node*> {
    tensorflow::GraphDef graph;
    TF_RETURN_IF_ERROR(
        data::AsGraphDef(dataset, data::SerializationContext(params), &graph));
    return AddNode(
        builder->opts(), "DatasetFromGraph",
        {AddConstant(builder, Tensor(tstring(graph.SerializeAsString())))});
  };
}

Status InitializeFromDataset(OpKernelContext* ctx) {
  data::DatasetBase* dataset;
  TF_RETURN_IF_ERROR(
      data::GetDatasetFromVariantTensor(ctx->input(1), &dataset));
  const auto& dtypes = dataset->output_dtypes();
  if (dtypes.size() != 2)
    return InvalidArgument("the dataset must give (key, value) pairs, not ",
                           dtypes.size(), " components");
  if (dataset->Cardinality(data::CardinalityOptions()) ==
      data::kInfiniteCardinality)
    return InvalidArgument(
        "the dataset is infinite, so it cannot fill a table");
  return FillTable(
      ctx, dtypes[0], dtypes[1], /*origin=*/std::nullopt,
      [&]() -> StatusOr<TableContents> {
        TensorRows rows(dtypes[0], dtypes[1], SpillDirectoryOf(ctx));
        TF_RETURN_IF_ERROR(ReadElements(ctx, dataset, rows));
        TableContents contents = std::move(rows).Finish("the dataset");
        // A dataset may give other elements when it runs again, so
        // our table always travels by value. Stock's can only
        // travel as stock's own initializer has it.
        if (!TableInput(ctx).ok())
          contents.recipe =
              Replay(ctx, DatasetRecipe(ctx->input(1), dataset, ctx));
        return contents;
      });
}

// A call gets a thread of its own, since the dataset's functions need the
// inter-op ones. Python's main thread is none of those, and must stay in the op
// to see Ctrl-C.
class DatasetInitializerKernel : public tensorflow::AsyncOpKernel {
 public:
  using AsyncOpKernel::AsyncOpKernel;

  void ComputeAsync(OpKernelContext* ctx, DoneCallback done) override {
    auto run = [ctx, done = std::move(done)] {
      RunKernel(ctx, InitializeFromDataset);
      done();
    };
    if (OnPythonMainThread()) return run();
    ctx->env()->SchedClosure(std::move(run));
  }
};

REGISTER_KERNEL_BUILDER(
    Name("Ckpt>InitializeTableFromDataset").Device(tensorflow::DEVICE_CPU),
    DatasetInitializerKernel);

}  // namespace
}  // namespace ckpt
