#include "absl/algorithm/container.h"
#include "cc/tf/common/handles.h"
#include "cc/tf/dataset/chunk_splits.h"
#include "cc/tf/dataset/dataset_iterator.h"
#include "tensorflow/core/graph/graph.h"

namespace ckpt {
namespace {

namespace data = tensorflow::data;

class CheckpointDataset : public data::DatasetBase {
 public:
  // `reader` is a handle to the dataset's own reader, which holds `epoch_key`.
  CheckpointDataset(OpKernelContext* ctx, RowStream stream, Tensor reader,
                    std::shared_ptr<ReaderResource::EpochKey> epoch_key,
                    int64_t seed, tensorflow::DataTypeVector dtypes,
                    std::vector<tensorflow::PartialTensorShape> shapes)
      : DatasetBase(data::DatasetContext(ctx)),
        stream_(std::move(stream)),
        epoch_key_(std::move(epoch_key)),
        seed_(seed),
        inputs_{std::move(reader)},
        dtypes_(std::move(dtypes)),
        shapes_(std::move(shapes)) {
    for (int input = 1; input < ctx->num_inputs(); ++input)
      inputs_.push_back(ctx->input(input));
    // tf.data's default rewrites fail on any graph that names this type.
    if (absl::c_linear_search(dtypes_, tensorflow::DT_FLOAT8_E5M2)) {
      data::Options options;
      options.mutable_optimization_options()->set_apply_default_optimizations(
          false);
      set_options(options);
    }
  }

  // Whether the elements are what the op's attributes promise.
  Status Validate() const {
    const auto& entries = stream_.entries();
    if (dtypes_.size() != entries.size() || shapes_.size() != entries.size())
      return InvalidArgument(
          "a dataset needs one output type and shape for each tensor");
    for (size_t i = 0; i < entries.size(); ++i) {
      if (dtypes_[i] == entries[i]->dtype &&
          stream_.Fits(*entries[i], shapes_[i]))
        continue;
      return InvalidArgument(
          Describe(*entries[i]), " is ", DtypeName(entries[i]->dtype),
          ShapeText(entries[i]->shape), ", which does not give elements of ",
          DtypeName(dtypes_[i]), shapes_[i].DebugString());
    }
    return OkStatus();
  }

  const tensorflow::DataTypeVector& output_dtypes() const override {
    return dtypes_;
  }
  const std::vector<tensorflow::PartialTensorShape>& output_shapes()
      const override {
    return shapes_;
  }
  std::string DebugString() const override { return "CheckpointDataset"; }
  int64_t CardinalityInternal(data::CardinalityOptions) const override {
    return stream_.size();
  }
  Status InputDatasets(std::vector<const DatasetBase*>*) const override {
    return OkStatus();
  }
  Status CheckExternalState() const override { return OkStatus(); }
  Status RandomIndexingCompatible() const override { return OkStatus(); }

  Status MakeSplitProviders(std::vector<std::unique_ptr<data::SplitProvider>>*
                                providers) const override {
    providers->push_back(MakeChunkSplits(stream_, seed_));
    return OkStatus();
  }

  Status Get(OpKernelContext* ctx, int64_t index,
             std::vector<Tensor>* out) const override {
    return Get(data::AnyContext(ctx), index, out);
  }

  // A shuffled dataset answers in the order of its first epoch.
  Status Get(data::AnyContext, int64_t index,
             std::vector<Tensor>* out) const override {
    TF_RETURN_IF_ERROR(CheckRandomAccessCompatible(index));
    RowStream::Pass pass = stream_.NewPass(seed_, index);
    TF_ASSIGN_OR_RETURN(const Chunk chunk,
                        stream_.Read(index, index + 1, pass, Workers()));
    out->clear();
    return stream_.TakeElement(chunk, index, *out);
  }

 protected:
  std::unique_ptr<data::IteratorBase> MakeIteratorInternal(
      const std::string& prefix) const override {
    return MakeRowIterator(this, prefix, stream_, *epoch_key_);
  }

  Status AsGraphDefInternal(data::SerializationContext* ctx,
                            DatasetGraphDefBuilder* builder,
                            tensorflow::Node** out) const override {
    std::vector<tensorflow::Node*> nodes(inputs_.size());
    // To optimize, tf.data feeds the live reader back in. For another process,
    // it asks the reader for a graph that opens the same files.
    if (ctx->is_graph_rewrite()) {
      TF_RETURN_IF_ERROR(builder->AddPlaceholder(inputs_[0], &nodes[0]));
      ctx->input_list()->emplace_back(nodes[0]->name(), inputs_[0]);
    } else {
      TF_RETURN_IF_ERROR(
          builder->AddDatasetOrTensor(ctx, inputs_[0], &nodes[0]));
    }
    for (size_t i = 1; i < inputs_.size(); ++i)
      TF_RETURN_IF_ERROR(builder->AddTensor(inputs_[i], &nodes[i]));
    tensorflow::AttrValue drop_remainder, shuffle, blocks;
    blocks.set_b(stream_.options().blocks);
    drop_remainder.set_b(stream_.options().drop_remainder);
    shuffle.set_b(stream_.options().shuffle);
    return builder->AddDataset(this, nodes,
                               {{"drop_remainder", drop_remainder},
                                {"shuffle", shuffle},
                                {"blocks", blocks}},
                               out);
  }

 private:
  const RowStream stream_;
  const std::shared_ptr<ReaderResource::EpochKey> epoch_key_;
  const int64_t seed_;
  std::vector<Tensor> inputs_;
  const tensorflow::DataTypeVector dtypes_;
  const std::vector<tensorflow::PartialTensorShape> shapes_;
};

StatusOr<RefCountPtr<CheckpointDataset>> NewDataset(OpKernelContext* ctx) {
  int64_t numbers[4];
  for (int i = 0; i < 4; ++i) {
    TF_ASSIGN_OR_RETURN(const int64_t* number,
                        ScalarInput<int64_t>(ctx, 2 + i));
    numbers[i] = *number;
  }
  const auto [batch_size, num_shards, shard_index, seed] = numbers;
  StreamOptions options{batch_size, num_shards, shard_index};
  tensorflow::DataTypeVector dtypes;
  std::vector<tensorflow::PartialTensorShape> shapes;
  TF_RETURN_IF_ERROR(ReadAttrs(ctx, "drop_remainder", options.drop_remainder,
                               "shuffle", options.shuffle, "blocks",
                               options.blocks, "output_types", dtypes,
                               "output_shapes", shapes));
  options.shuffle |= options.blocks;
  TF_ASSIGN_OR_RETURN(const auto reader, ResourceInput<ReaderResource>(ctx, 0));
  TF_ASSIGN_OR_RETURN(const CheckpointPtr checkpoint, reader->Get());
  TF_ASSIGN_OR_RETURN(
      RowStream stream,
      RowStream::Create(checkpoint, Flat<tstring>(ctx->input(1)), options));

  // A reader of its own keeps the dataset going once the user's is closed.
  const auto epoch_key = reader->epoch_key()
                             ? reader->epoch_key()
                             : std::make_shared<ReaderResource::EpochKey>(seed);
  TF_ASSIGN_OR_RETURN(
      Tensor handle,
      OwningHandle(ctx, RefCountPtr<ReaderResource>(new ReaderResource(
                            checkpoint, reader->given_path(), epoch_key))));
  RefCountPtr<CheckpointDataset> dataset(new CheckpointDataset(
      ctx, std::move(stream), std::move(handle), epoch_key, seed,
      std::move(dtypes), std::move(shapes)));
  TF_RETURN_IF_ERROR(dataset->Validate());
  return dataset;
}

class CheckpointDatasetKernel : public data::DatasetOpKernel {
 public:
  using DatasetOpKernel::DatasetOpKernel;

 protected:
  void MakeDataset(OpKernelContext* ctx, data::DatasetBase** out) override {
    RunKernel(ctx, [out](OpKernelContext* ctx) -> Status {
      TF_ASSIGN_OR_RETURN(auto dataset, NewDataset(ctx));
      *out = dataset.release();
      return OkStatus();
    });
  }
};

REGISTER_KERNEL_BUILDER(
    Name("Ckpt>CheckpointDataset").Device(tensorflow::DEVICE_CPU),
    CheckpointDatasetKernel);

}  // namespace
}  // namespace ckpt
