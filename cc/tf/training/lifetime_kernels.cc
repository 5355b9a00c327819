// Making an embedding, and changing or describing its columns.
#include "absl/algorithm/container.h"
#include "cc/base/cast.h"
#include "cc/base/unnamed_file.h"
#include "cc/tf/common/handles.h"
#include "cc/tf/table/table_resource.h"
#include "cc/tf/tensor/tensor_resource.h"
#include "cc/tf/training/embedding_resource.h"

namespace ckpt {
namespace {

constexpr std::string_view kInitializers[] = {"constant", "uniform", "normal",
                                              "truncated_normal"};

Status MakeEmbedding(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto name, Attr<std::string>(ctx, "shared_name"));
  return OutputSharedHandle<EmbeddingResource>(
             ctx, name,
             [] {
               return RefCountPtr<EmbeddingResource>(new EmbeddingResource);
             })
      .status();
}

StatusOr<InitialRows> InitialRowsOf(OpKernelContext* ctx) {
  InitialRows initial;
  std::string kind;
  int64_t seed;
  TF_RETURN_IF_ERROR(ReadAttrs(ctx, "initializer", kind, "offset",
                               initial.offset, "scale", initial.scale,
                               "initial_seed", seed));
  initial.kind = static_cast<InitialRows::Kind>(
      absl::c_find(kInitializers, kind) - kInitializers);
  initial.seed = seed;
  return initial;
}

// From the inputs after the first: at most one reader, and two names.
StatusOr<VectorColumn> ColumnOf(OpKernelContext* ctx,
                                const TrainingOptions& options, int64_t width) {
  VectorColumn column;
  column.width = width != 0 ? width : options.dim;
  TF_ASSIGN_OR_RETURN(column.initial, InitialRowsOf(ctx));
  const int bases = ctx->num_inputs() - 3;
  if (bases > 1) return InvalidArgument("an embedding has at most one base");
  TF_ASSIGN_OR_RETURN(const std::string_view keys, StringInput(ctx, 1 + bases));
  TF_ASSIGN_OR_RETURN(const std::string_view values,
                      StringInput(ctx, 2 + bases));
  if (bases == 0) return column;
  TF_ASSIGN_OR_RETURN(const CheckpointPtr base, CheckpointInput(ctx, 1));
  TF_ASSIGN_OR_RETURN(column.base,
                      BaseRows::Open(base, keys, values, options.key_dtype,
                                     column.width, WorkersOf(ctx)));
  return column;
}

StatusOr<std::shared_ptr<const EmbeddingResource::Opened>> NewRows(
    OpKernelContext* ctx) {
  TrainingOptions options;
  EmbeddingResource::Opened opened;
  int64_t rows;
  float accumulator;
  TF_RETURN_IF_ERROR(ReadAttrs(
      ctx, "key_dtype", options.key_dtype, "dim", options.dim, "memory_limit",
      options.limit.bytes, "directory", options.limit.directory, "rows", rows,
      "dtype", opened.dtype, "initial_accumulator", accumulator, "min_count",
      options.tenure.min_count, "max_idle_steps", options.tenure.max_idle_steps,
      "capacity", options.tenure.capacity));
  if (!IsNumber(opened.dtype))
    return InvalidArgument("an embedding holds numbers");
  if ((options.limit.fits_process = options.limit.bytes < 0))
    options.limit.bytes = INT64_MAX;
  if (options.limit.directory.empty())
    options.limit.directory = TemporaryDirectory();
  TF_ASSIGN_OR_RETURN(VectorColumn values, ColumnOf(ctx, options, 0));
  TF_ASSIGN_OR_RETURN(opened.rows,
                      MutableRows::Open(options, std::move(values), rows));
  TF_ASSIGN_OR_RETURN(opened.optimizer, OptimizerOf(ctx));
  MutableRows::Rearrangement slots;
  for (int slot = 0; slot < opened.optimizer.NeededSlots(); ++slot)
    slots.fresh[opened.optimizer.slots[slot] = slot + 1].initial.offset =
        accumulator;
  TF_RETURN_IF_ERROR(opened.rows->Rearrange(slots, WorkersOf(ctx)));
  return std::make_shared<const EmbeddingResource::Opened>(std::move(opened));
}

Status OpenEmbedding(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto resource,
                      ResourceInput<EmbeddingResource>(ctx, 0));
  return resource->snapshot().Initialize([&] { return NewRows(ctx); }).status();
}

Status SetColumn(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto rows, EmbeddingInput(ctx));
  MutableRows::Rearrangement changes;
  int column, like;
  int64_t width;
  TF_RETURN_IF_ERROR(ReadAttrs(ctx, "column", column, "like", like, "dropped",
                               changes.dropped, "rows", changes.rows, "steps",
                               changes.steps, "width", width));
  if (like != kNoColumn) {
    changes.copied[column] = like;
  } else if (column != kNoColumn) {
    TF_ASSIGN_OR_RETURN(changes.fresh[column],
                        ColumnOf(ctx, rows->options(), width));
  }
  return rows->Rearrange(changes, WorkersOf(ctx));
}

Status CopyEmbedding(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto target, EmbeddingInput(ctx, 0));
  TF_ASSIGN_OR_RETURN(const auto source, EmbeddingInput(ctx, 1));
  TF_ASSIGN_OR_RETURN(const auto columns,
                      Attr<std::vector<int>>(ctx, "columns"));
  return target->CopyFrom(*source, columns, WorkersOf(ctx));
}

StatusOr<VectorColumn> ColumnInput(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto rows, EmbeddingInput(ctx));
  TF_ASSIGN_OR_RETURN(const int id, Attr<int>(ctx, "column"));
  const auto columns = rows->columns();
  TF_ASSIGN_OR_RETURN(const VectorColumn* column, columns->Find(id));
  return *column;
}

Status DescribeColumn(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const VectorColumn column, ColumnInput(ctx));
  ctx->set_output(0, Tensor(tstring(kInitializers[column.initial.kind])));
  ctx->set_output(1, Tensor(column.initial.offset));
  ctx->set_output(2, Tensor(column.initial.scale));
  ctx->set_output(3, Tensor(static_cast<int64_t>(column.initial.seed)));
  return OkStatus();
}

Status StoredSource(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const bool is_table, Attr<bool>(ctx, "is_table"));
  CheckpointPtr checkpoint;
  const Entry *keys = nullptr, *values = nullptr;
  if (is_table) {
    TF_ASSIGN_OR_RETURN(const auto table, TableInput(ctx));
    if (const auto filled = table->snapshot().Take();
        filled && (checkpoint = filled->checkpoint)) {
      TF_ASSIGN_OR_RETURN(keys, checkpoint->Find(filled->keys_name));
      values = filled->table->values().stored();
    }
  } else {
    TF_ASSIGN_OR_RETURN(const StoredTensor stored, TensorInput(ctx));
    checkpoint = stored.checkpoint;
    if (checkpoint && stored.dtype == stored.entry->dtype &&
        !stored.entry->interleaved)
      values = stored.entry;
  }
  if (values == nullptr || (keys != nullptr && keys->shape.size() != 1))
    return NotFound("it serves no stored tensors as they are");
  ctx->set_output(1, Tensor(tstring(keys != nullptr ? keys->name : "")));
  ctx->set_output(2, Tensor(tstring(values->name)));
  return OutputOwningHandle(ctx, RefCountPtr<ReaderResource>(new ReaderResource(
                                     checkpoint, checkpoint->path())));
}

CKPT_KERNEL("Ckpt>MutableEmbedding", MakeEmbedding);
CKPT_KERNEL("Ckpt>OpenEmbedding", OpenEmbedding);
CKPT_KERNEL("Ckpt>EmbeddingSetColumn", SetColumn);
CKPT_KERNEL("Ckpt>EmbeddingCopy", CopyEmbedding);
CKPT_KERNEL("Ckpt>EmbeddingDescribe", DescribeColumn);
CKPT_KERNEL("Ckpt>StoredSource", StoredSource);

}  // namespace
}  // namespace ckpt
