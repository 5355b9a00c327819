#include "cc/tf/dataset/dataset_iterator.h"

#include "cc/base/permutation.h"
#include "cc/tf/dataset/read_ahead.h"
#include "tensorflow/core/common_runtime/device.h"
#include "tensorflow/core/data/global_shuffle_utils.h"
#include "tensorflow/core/data/split_utils.h"

namespace ckpt {
namespace {

namespace data = tensorflow::data;

// Users store this state. It is one int64 vector: the version, these fields in
// this order, and then each tensor's ledger after its length.
constexpr int64_t kStateVersion = 2;
struct Position {
  int64_t key = 0;
  int64_t next = 0;
  // The end of the split in hand, or of the stream.
  int64_t limit = 0;
};

class RowIterator : public data::DatasetBaseIterator {
 public:
  RowIterator(const BaseParams& params, const RowStream& stream,
              ReaderResource::EpochKey& epoch_key)
      : DatasetBaseIterator(params),
        stream_(stream),
        epoch_key_(epoch_key),
        global_shuffle_(params.dataset) {}

  bool SymbolicCheckpointCompatible() const override { return true; }

  Status Initialize(data::IteratorContext* ctx) override {
    if (ctx->flr() != nullptr) workers_ = WorkersOf(ctx->flr()->device());
    if (!ctx->split_providers().empty()) {
      TF_ASSIGN_OR_RETURN(splits_,
                          data::GetSingleSplitProvider(ctx, dataset()));
      return OkStatus();
    }
    uint64_t key = epoch_key_;
    while (!epoch_key_.compare_exchange_weak(key, Permutation::NextKey(key))) {
    }
    at_.key = key;
    at_.limit = stream_.size();
    // Ctrl-C reaches this thread, but not one that prefetches. Any other error
    // comes again with the rows that it concerns.
    const Status checked =
        stream_.CheckRows(Cancellable(workers_, ctx->cancellation_manager()));
    return absl::IsCancelled(checked) ? checked : OkStatus();
  }

 protected:
  Status GetNextInternal(data::IteratorContext* ctx, std::vector<Tensor>* out,
                         bool* ended) override {
    if (ctx->index_mapper() != nullptr)
      return global_shuffle_.GetNext(ctx, out, ended);
    std::lock_guard lock(mutex_);
    if (splits_ && at_.next == at_.limit) TF_RETURN_IF_ERROR(TakeSplit());
    *ended = at_.next == at_.limit;
    if (*ended) return OkStatus();
    if (at_.next >= chunk_.end) TF_RETURN_IF_ERROR(LoadChunk(ctx));
    return stream_.TakeElement(chunk_, at_.next++, *out);
  }

  Status SkipInternal(data::IteratorContext* ctx, int wanted, bool* ended,
                      int* skipped) override {
    if (splits_ || ctx->index_mapper() != nullptr)
      return DatasetBaseIterator::SkipInternal(ctx, wanted, ended, skipped);
    std::lock_guard lock(mutex_);
    *skipped = std::clamp<int64_t>(wanted, 0, at_.limit - at_.next);
    *ended = *skipped < wanted;
    at_.next += *skipped;
    if (at_.next > chunk_.end) ForgetChunks();
    return OkStatus();
  }

  std::shared_ptr<data::model::Node> CreateNode(
      data::IteratorContext*, data::model::Node::Args args) const override {
    return data::model::MakeSourceNode(std::move(args));
  }

  Status SaveInternal(data::SerializationContext* ctx,
                      data::IteratorStateWriter* writer) override {
    std::lock_guard lock(mutex_);
    const std::vector<int64_t> state = {kStateVersion, at_.key, at_.next,
                                        at_.limit};
    TF_ASSIGN_OR_RETURN(const std::string identity, stream_.Identity());
    TF_RETURN_IF_ERROR(writer->WriteScalar(prefix(), "identity", identity));
    TF_RETURN_IF_ERROR(
        writer->WriteTensor(prefix(), "state", VectorTensor<int64_t>(state)));
    if (splits_)
      TF_RETURN_IF_ERROR(splits_->Save(
          [this](std::string name) { return full_name(name); }, writer));
    return global_shuffle_.Save(prefix(), ctx, writer);
  }

  Status RestoreInternal(data::IteratorContext* ctx,
                         data::IteratorStateReader* reader) override {
    std::lock_guard lock(mutex_);
    tstring saved;
    TF_RETURN_IF_ERROR(reader->ReadScalar(prefix(), "identity", &saved));
    TF_RETURN_IF_ERROR(stream_.CheckIdentity(saved));
    if (ctx->restored_element_count().has_value())
      return global_shuffle_.Restore(prefix(), ctx, reader);
    Tensor state;
    TF_RETURN_IF_ERROR(reader->ReadTensor(prefix(), "state", &state));
    if (state.dtype() != tensorflow::DT_INT64 ||
        !RestoreState(Flat<int64_t>(state)))
      return DataLoss(
          "the iterator's saved state is damaged, or comes from a later "
          "release");
    if (splits_)
      return splits_->Restore(
          [this](std::string name) { return full_name(name); }, reader);
    epoch_key_ = Permutation::NextKey(at_.key);
    return OkStatus();
  }

 private:
  bool InStream(int64_t begin, int64_t end) const {
    return 0 <= begin && begin <= end && end <= stream_.size();
  }

  bool RestoreState(absl::Span<const int64_t> state) {
    // Version 1 goes on with checksums of half-read pieces, which are not
    // needed.
    if (state.size() < 4 || state[0] < 1 || state[0] > kStateVersion ||
        !InStream(state[2], state[3]))
      return false;
    ForgetChunks();
    at_ = {state[1], state[2], state[3]};
    return true;
  }

  Status TakeSplit() {
    Tensor split;
    bool ended;
    TF_RETURN_IF_ERROR(splits_->GetNext(&split, &ended));
    if (ended) return OkStatus();
    const auto fields = split.dtype() == tensorflow::DT_INT64
                            ? Flat<int64_t>(split)
                            : absl::Span<const int64_t>();
    if (fields.size() != 3 || !InStream(fields[1], fields[2]))
      return InvalidArgument("the split does not belong to this dataset");
    ForgetChunks();
    at_ = {fields[0], fields[1], fields[2]};
    return OkStatus();
  }

  void ForgetChunks() {
    read_ahead_.reset();
    chunk_ = {};
    chunks_in_order_ = 0;
  }

  Status LoadChunk(data::IteratorContext* ctx) {
    int64_t end;
    StatusOr<Chunk> chunk;
    if (read_ahead_) {
      std::tie(end, chunk) = read_ahead_->Take();
    } else {
      end = std::min(stream_.ChunkEnd(at_.next), at_.limit);
      pass_.key = at_.key;
      pass_.limit = at_.limit;
      chunk = stream_.Read(at_.next, end, pass_,
                           Cancellable(workers_, ctx->cancellation_manager()));
      if (absl::IsCancelled(chunk.status())) return chunk.status();
    }
    // Not at once, so that take(1) reads no more than it needs. A worker holds
    // one split at a time, so there is nothing to read ahead in.
    if (++chunks_in_order_ == 2 && !splits_)
      read_ahead_ =
          std::make_unique<ReadAhead>(ctx, stream_, end, pass_, workers_);

    if (!chunk.ok()) {
      // The next call moves on, as ignore_errors expects.
      at_.next = chunk_.end = end;
      return chunk.status();
    }
    chunk_ = *std::move(chunk);
    return OkStatus();
  }

  const RowStream& stream_;
  ReaderResource::EpochKey& epoch_key_;
  Workers workers_;
  std::shared_ptr<data::SplitProvider> splits_;
  std::mutex mutex_;
  Position at_;
  Chunk chunk_;
  int64_t chunks_in_order_ = 0;
  // While there is a `read_ahead_`, only that uses it.
  RowStream::Pass pass_ = stream_.NewPass(0, 0);
  std::unique_ptr<ReadAhead> read_ahead_;
  data::GlobalShuffleIterator global_shuffle_;
};

}  // namespace

std::unique_ptr<data::IteratorBase> MakeRowIterator(
    const data::DatasetBase* dataset, const std::string& prefix,
    const RowStream& stream, ReaderResource::EpochKey& epoch_key) {
  return std::make_unique<RowIterator>(
      data::DatasetBaseIterator::BaseParams{dataset, prefix + "::Checkpoint"},
      stream, epoch_key);
}

}  // namespace ckpt
