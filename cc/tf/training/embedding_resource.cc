#include "cc/tf/training/embedding_resource.h"

#include "absl/algorithm/container.h"

namespace ckpt {
namespace {

class CurrentValues : public DerivedRows {
 public:
  CurrentValues(std::shared_ptr<const MutableRows> rows,
                const VectorColumns& columns)
      : rows_(std::move(rows)),
        base_(columns.values().base),
        count_(columns.rows) {}

  Status Gather(absl::Span<const int64_t> ids, void* out,
                const Workers& workers) const override {
    return rows_->Lookup(
        kValues,
        {tensorflow::DT_INT64, ids.data(), static_cast<int64_t>(ids.size())},
        static_cast<float*>(out), workers, /*lenient=*/true);
  }
  std::vector<const Entry*> sources() const override {
    if (!base_) return {};
    return {&base_->entry()};
  }
  uint64_t identity() const override { return rows_->counts().version; }
  std::shared_ptr<const Overlay> overlay() const override {
    // After an error, reading the rows reports it.
    const auto changes = rows_->ListChanges();
    return changes.ok() && changes->columns->values().base == base_ &&
                   changes->columns->rows == count_
               ? changes->overlay()
               : nullptr;
  }

 private:
  const std::shared_ptr<const MutableRows> rows_;
  const std::shared_ptr<const BaseRows> base_;
  const int64_t count_;
};

}  // namespace

StatusOr<std::shared_ptr<const EmbeddingResource::Opened>>
EmbeddingResource::opened() const {
  if (auto opened = snapshot_.Take()) return opened;
  return FailedPrecondition(
      "the embedding is not initialized; run the model's init op");
}

StatusOr<StoredTensor> EmbeddingResource::Get() const {
  TF_ASSIGN_OR_RETURN(const auto open, opened());
  if (const auto base = open->rows->UnchangedBase())
    return StoredTensor{base->checkpoint(), &base->entry(), open->dtype};
  const auto columns = open->rows->columns();
  if (!columns->is_closed())
    return InvalidArgument("a table that takes any key is no matrix");
  const auto entry = std::make_shared<Entry>(
      Entry{"rows",
            tensorflow::DT_FLOAT,
            {columns->rows, open->rows->options().dim}});
  entry->source = "a Keras weight";
  entry->derived = std::make_shared<CurrentValues>(
      std::shared_ptr<const MutableRows>(open, open->rows.get()), *columns);
  return StoredTensor{CheckpointPtr(entry, nullptr), entry.get(), open->dtype};
}

int64_t EmbeddingResource::version() const {
  const auto open = snapshot_.Take();
  return open ? open->rows->counts().version : 0;
}

Status EmbeddingResource::AsGraphDef(GraphDefBuilder* builder,
                                     Node** out) const {
  const StatusOr<StoredTensor> stored = Get();
  if (!stored.ok() || !stored->checkpoint)
    return absl::UnimplementedError(
        "rows that training has changed cannot move to another process; save "
        "them first");
  TF_ASSIGN_OR_RETURN(*out, AddTensorNodes(*stored, builder));
  return OkStatus();
}

StatusOr<std::shared_ptr<const EmbeddingResource::Opened>> OpenedInput(
    OpKernelContext* ctx, int input) {
  TF_ASSIGN_OR_RETURN(const auto resource,
                      ResourceInput<EmbeddingResource>(ctx, input));
  return resource->opened();
}

StatusOr<std::shared_ptr<MutableRows>> EmbeddingInput(OpKernelContext* ctx,
                                                      int input) {
  TF_ASSIGN_OR_RETURN(const auto open, OpenedInput(ctx, input));
  return std::shared_ptr<MutableRows>(open, open->rows.get());
}

StatusOr<Optimizer> OptimizerOf(OpKernelContext* ctx) {
  Optimizer optimizer;
  std::string rule;
  TF_RETURN_IF_ERROR(
      ReadAttrs(ctx, "rule", rule, "momentum", optimizer.momentum, "beta_1",
                optimizer.beta_1, "beta_2", optimizer.beta_2, "first_decay",
                optimizer.first_decay, "second_decay", optimizer.second_decay,
                "epsilon", optimizer.epsilon));
  constexpr std::string_view kRules[] = {
      "sgd",  "momentum", "nesterov", "adagrad",
      "adam", "amsgrad",  "rmsprop",  "rowwise_adagrad"};
  optimizer.rule = static_cast<UpdateRule>(absl::c_find(kRules, rule) - kRules);
  return optimizer;
}

}  // namespace ckpt
