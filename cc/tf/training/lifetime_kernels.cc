// Making, saving and restoring a MutableEmbedding.
#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "cc/base/unnamed_file.h"
#include "cc/checkpoint/kept_bases.h"
#include "cc/tf/common/handles.h"
#include "cc/tf/table/table_resource.h"
#include "cc/tf/tensor/tensor_resource.h"
#include "cc/tf/training/embedding_resource.h"

namespace ckpt {
namespace {

Status MakeEmbedding(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto name, Attr<std::string>(ctx, "shared_name"));
  return OutputSharedHandle<EmbeddingResource>(
             ctx, name,
             [] {
               return RefCountPtr<EmbeddingResource>(new EmbeddingResource);
             })
      .status();
}

template <typename Enum>
Enum Numbered(std::initializer_list<std::string_view> names,
              std::string_view name) {
  return static_cast<Enum>(absl::c_find(names, name) - names.begin());
}

StatusOr<TrainingOptions> TrainingOptionsOf(OpKernelContext* ctx) {
  TrainingOptions options;
  std::string rule, initializer;
  int64_t seed;
  TF_RETURN_IF_ERROR(ReadAttrs(ctx, "key_dtype", options.key_dtype, "dim",
                               options.dim, "rule", rule, "momentum",
                               options.momentum, "beta_1", options.beta_1,
                               "beta_2", options.beta_2));
  TF_RETURN_IF_ERROR(ReadAttrs(ctx, "first_decay", options.first_decay,
                               "second_decay", options.second_decay, "epsilon",
                               options.epsilon, "initial_accumulator",
                               options.initial_accumulator));
  TF_RETURN_IF_ERROR(ReadAttrs(ctx, "initializer", initializer, "offset",
                               options.initial.offset, "scale",
                               options.initial.scale, "initial_seed", seed));
  TF_RETURN_IF_ERROR(ReadAttrs(ctx, "memory_limit", options.limit.bytes,
                               "directory", options.limit.directory));
  options.rule = Numbered<UpdateRule>(
      {"sgd", "momentum", "nesterov", "adagrad", "adam", "amsgrad"}, rule);
  options.initial.kind = Numbered<InitialRows::Kind>(
      {"constant", "uniform", "normal"}, initializer);
  options.initial.seed = seed;
  if ((options.limit.fits_process = options.limit.bytes < 0))
    options.limit.bytes = INT64_MAX;
  if (options.limit.directory.empty())
    options.limit.directory = TemporaryDirectory();
  return options;
}

Status OpenEmbedding(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto resource,
                      ResourceInput<EmbeddingResource>(ctx, 0));
  TF_ASSIGN_OR_RETURN(const TrainingOptions options, TrainingOptionsOf(ctx));
  const int bases = ctx->num_inputs() - 3;
  if (bases > 1) return InvalidArgument("an embedding has at most one base");
  CheckpointPtr base;
  if (bases == 1) {
    TF_ASSIGN_OR_RETURN(base, CheckpointInput(ctx, 1));
  }
  TF_ASSIGN_OR_RETURN(const std::string_view keys, StringInput(ctx, 1 + bases));
  TF_ASSIGN_OR_RETURN(const std::string_view values,
                      StringInput(ctx, 2 + bases));
  return resource->snapshot()
      .Initialize(
          [&]() -> StatusOr<std::shared_ptr<const EmbeddingResource::Rows>> {
            TF_ASSIGN_OR_RETURN(
                auto rows,
                MutableRows::Open(options, base, keys, values, WorkersOf(ctx)));
            return std::make_shared<const EmbeddingResource::Rows>(
                std::move(rows));
          })
      .status();
}

Status SaveEmbedding(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto rows, EmbeddingInput(ctx));
  TF_ASSIGN_OR_RETURN(const std::string_view prefix, StringInput(ctx, 1));
  TF_ASSIGN_OR_RETURN(const std::string_view settings, StringInput(ctx, 3));
  TF_ASSIGN_OR_RETURN(const auto scope, Attr<std::string>(ctx, "scope"));
  const auto base = Flat<tstring>(ctx->input(2));
  if (base.size() != 5)
    return InvalidArgument("a base is described by 5 strings, not ",
                           base.size());
  return rows->Save(prefix, scope,
                    {base[0], base[1], base[2], base[3], base[4]}, settings,
                    WorkersOf(ctx));
}

Status SaveDelta(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto rows, EmbeddingInput(ctx));
  TF_ASSIGN_OR_RETURN(const std::string_view prefix, StringInput(ctx, 1));
  TF_ASSIGN_OR_RETURN(const std::string_view identity, StringInput(ctx, 2));
  TF_ASSIGN_OR_RETURN(const std::string_view settings, StringInput(ctx, 3));
  TF_ASSIGN_OR_RETURN(const bool copy_base, Attr<bool>(ctx, "copy_base"));
  const MutableRows::Base& base = rows->base();
  TF_ASSIGN_OR_RETURN(
      const std::string loss,
      SaveOverBase(prefix, base.checkpoint,
                   {"", "", base.keys, base.values, std::string(identity)},
                   copy_base, WorkersOf(ctx), [&](const DeltaBase& described) {
                     return rows->Save(prefix, "", described, settings,
                                       WorkersOf(ctx));
                   }));
  ctx->set_output(0, Tensor(tstring(loss)));
  return OkStatus();
}

Status DescribeDelta(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const std::string_view path, StringInput(ctx, 0));
  TF_ASSIGN_OR_RETURN(const StoredDelta delta,
                      StoredDelta::At(path, WorkersOf(ctx)));
  ctx->set_output(0, Tensor(tstring(delta.settings)));
  ctx->set_output(1, Tensor(tstring(delta.base.keys)));
  ctx->set_output(2, Tensor(tstring(delta.base.values)));
  return OkStatus();
}

Status OpenDeltaBase(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const std::string_view path, StringInput(ctx, 0));
  TF_ASSIGN_OR_RETURN(const StoredDelta delta,
                      StoredDelta::At(path, WorkersOf(ctx)));
  if (delta.base.values.empty())
    return InvalidArgument(Quote(path), " lies on no base");
  const auto base = OpenBase(delta.path, delta.base, {}, WorkersOf(ctx));
  TF_RETURN_IF_ERROR(WithContext(base.status(), Quote(delta.path)));
  return OutputOwningHandle(ctx, RefCountPtr<ReaderResource>(new ReaderResource(
                                     *base, (*base)->path())));
}

// `known` are the identities of the base, and of those that it is a copy of.
StatusOr<bool> LiesOn(const MutableRows::Base& base,
                      const std::string& identity,
                      absl::Span<const tstring> known, const Workers& workers) {
  if (absl::c_linear_search(known, tstring(identity))) return true;
  if (!base.checkpoint || identity.empty()) return false;
  return IsBase(*base.checkpoint, {"", "", base.keys, base.values, identity},
                workers);
}

Status RestoreEmbedding(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto rows, EmbeddingInput(ctx));
  std::string scope;
  Shard shard;
  TF_RETURN_IF_ERROR(ReadAttrs(ctx, "scope", scope, "shard", shard.index,
                               "shards", shard.count));
  if (shard.index >= shard.count || shard.count > 1 << 20)
    return InvalidArgument("there is no shard ", shard.index, " of ",
                           shard.count);
  OpenOptions options;
  options.as_stored = true;
  std::vector<CheckpointPtr> files;
  std::vector<DeltaParts> deltas;
  for (const tstring& path : Flat<tstring>(ctx->input(1))) {
    TF_ASSIGN_OR_RETURN(files.emplace_back(),
                        Checkpoint::Open(path, options, WorkersOf(ctx)));
    const size_t before = deltas.size();
    for (const Entry& entry : files.back()->entries()) {
      std::string_view start = entry.name;
      if (!absl::StartsWith(start, scope) ||
          !absl::ConsumeSuffix(&start, kDeltaHeader))
        continue;
      const StatusOr<DeltaParts> delta =
          DeltaParts::Of(files.back()->entries(), start);
      TF_RETURN_IF_ERROR(WithContext(delta.status(), Quote(path)));
      TF_ASSIGN_OR_RETURN(const bool fits,
                          LiesOn(rows->base(), delta->base.identity,
                                 Flat<tstring>(ctx->input(2)), WorkersOf(ctx)));
      if (!fits)
        return FailedPrecondition(
            Quote(path),
            " was trained on another base than this embedding has: ",
            delta->base.identity.empty() ? "none" : Quote(delta->base.path));
      deltas.push_back(*delta);
    }
    if (deltas.size() == before)
      return NotFound(Quote(path), " holds no delta",
                      scope.empty() ? "" : " under " + Quote(scope));
  }
  return rows->Restore(deltas, shard, WorkersOf(ctx));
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
    if (stored.dtype == stored.entry->dtype && !stored.entry->interleaved)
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
CKPT_KERNEL("Ckpt>EmbeddingSave", SaveEmbedding);
CKPT_KERNEL("Ckpt>SaveDelta", SaveDelta);
CKPT_KERNEL("Ckpt>DescribeDelta", DescribeDelta);
CKPT_KERNEL("Ckpt>OpenBase", OpenDeltaBase);
CKPT_KERNEL("Ckpt>EmbeddingRestore", RestoreEmbedding);
CKPT_KERNEL("Ckpt>StoredSource", StoredSource);

}  // namespace
}  // namespace ckpt
