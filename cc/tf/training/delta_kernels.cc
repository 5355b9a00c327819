// Saving an embedding as a delta, and restoring it.
#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "cc/checkpoint/kept_bases.h"
#include "cc/tf/common/handles.h"
#include "cc/tf/training/embedding_resource.h"

namespace ckpt {
namespace {

StatusOr<MutableRows::Saved> SavedOf(OpKernelContext* ctx) {
  MutableRows::Saved saved{{}};
  TF_RETURN_IF_ERROR(
      ReadAttrs(ctx, "columns", saved.columns, "rule", saved.rule));
  if (saved.columns.empty()) return InvalidArgument("a delta needs a column");
  return saved;
}

// That of the first column, which may be null.
StatusOr<std::shared_ptr<const BaseRows>> BaseOf(
    const MutableRows& rows, const MutableRows::Saved& saved) {
  const auto columns = rows.columns();
  TF_ASSIGN_OR_RETURN(const VectorColumn* first,
                      columns->Find(saved.columns[0]));
  return first->base;
}

Status SaveColumns(OpKernelContext* ctx) {
  const Workers workers = WorkersOf(ctx);
  TF_ASSIGN_OR_RETURN(const auto rows, EmbeddingInput(ctx));
  TF_ASSIGN_OR_RETURN(const std::string_view prefix, StringInput(ctx, 1));
  TF_ASSIGN_OR_RETURN(const std::string_view owner, StringInput(ctx, 2));
  TF_ASSIGN_OR_RETURN(const std::string_view settings, StringInput(ctx, 3));
  std::string scope, keep;
  TF_RETURN_IF_ERROR(ReadAttrs(ctx, "scope", scope, "keep_base", keep));
  TF_ASSIGN_OR_RETURN(MutableRows::Saved saved, SavedOf(ctx));
  TF_RETURN_IF_ERROR(ReadAttrs(ctx, "resumes", saved.resumes));
  TF_ASSIGN_OR_RETURN(auto base, BaseOf(*rows, saved));
  DeltaBase described;
  // One that is only about to be packed may name any base.
  saved.is_whole = saved.columns[0] == kValues &&
                   rows->columns()->values().stands_alone &&
                   (saved.resumes || keep != "if_gone");
  if (saved.is_whole) base = nullptr, described.merged_from = kAnyBase;
  if (base) {
    TF_ASSIGN_OR_RETURN(described, base->Describe(workers));
    if (keep != "never" && DeltasIn(*base->checkpoint()) >= kLongestChain) {
      const std::string chain = described.identity;
      TF_ASSIGN_OR_RETURN(
          base, base->Shortened(rows->options().limit.directory, workers));
      TF_ASSIGN_OR_RETURN(described, base->Describe(workers));
      described.merged_from = chain, keep = "always";
    }
    described.path = base->checkpoint()->path();
  }
  const auto write = [&](const DeltaBase& placed) {
    return rows->Save(saved, prefix, scope, placed, settings, workers);
  };
  KeptBases kept;
  if (keep == "never") {
    TF_RETURN_IF_ERROR(write(described));
  } else {
    TF_ASSIGN_OR_RETURN(
        kept,
        SaveOverBase(prefix, base ? base->checkpoint() : nullptr, described,
                     {std::string(owner), keep == "always"}, workers, write));
  }
  ctx->set_output(0, Tensor(tstring(kept.loss)));
  ctx->set_output(1, VectorTensor<tstring>(kept.paths));
  return OkStatus();
}

Status ClearKept(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const std::string_view path, StringInput(ctx, 0));
  return ClearKeptBases(path, WorkersOf(ctx));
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

// `copies` are the identities of the bases that `base` is a copy of.
StatusOr<bool> LiesOn(const BaseRows* base, const DeltaBase& wanted,
                      absl::Span<const tstring> copies,
                      const Workers& workers) {
  if (base == nullptr || wanted.identity.empty())
    return base == nullptr && wanted.identity.empty();
  if (absl::c_linear_search(copies, tstring(wanted.identity))) return true;
  TF_ASSIGN_OR_RETURN(DeltaBase own, base->Describe(workers));
  if (own.identity == wanted.merged_from ||
      std::exchange(own.identity, wanted.identity) == wanted.identity)
    return true;
  return IsBase(*base->checkpoint(), own, workers);
}

// The attributes of Ckpt>RestoreColumns that format 2 lacked.
struct Restoring {
  MutableRows::Saved saved;
  std::string_view owner;
  bool adopts = false, resizes = false, needs_state = true;
};

Status Restore(OpKernelContext* ctx, MutableRows* rows, Restoring how) {
  const Workers workers = WorkersOf(ctx);
  auto& [saved, owner, adopts, resizes, needs_state] = how;
  const auto copy_of = Flat<tstring>(ctx->input(ctx->num_inputs() - 1));
  std::string scope;
  Shard shard;
  TF_RETURN_IF_ERROR(ReadAttrs(ctx, "scope", scope, "shard", shard.index,
                               "shards", shard.count));
  if (shard.index >= shard.count || shard.count > 1 << 20)
    return InvalidArgument("there is no shard ", shard.index, " of ",
                           shard.count);
  TF_ASSIGN_OR_RETURN(auto base, BaseOf(*rows, saved));
  OpenOptions options;
  options.as_stored = true;
  std::vector<CheckpointPtr> files;
  std::vector<DeltaParts> deltas;
  for (const tstring& path : Flat<tstring>(ctx->input(1))) {
    TF_ASSIGN_OR_RETURN(files.emplace_back(),
                        Checkpoint::Open(path, options, workers));
    const size_t before = deltas.size();
    for (const Entry& entry : files.back()->entries()) {
      std::string_view start = entry.name;
      if (!absl::StartsWith(start, scope) ||
          !absl::ConsumeSuffix(&start, kDeltaHeader))
        continue;
      const StatusOr<DeltaParts> delta =
          DeltaParts::Of(files.back()->entries(), start);
      TF_RETURN_IF_ERROR(WithContext(delta.status(), Quote(path)));
      deltas.push_back(*delta);
      const DeltaBase& wanted = delta->base;
      TF_ASSIGN_OR_RETURN(const bool fits,
                          LiesOn(base.get(), wanted, copy_of, workers));
      if (fits) continue;
      const std::string place =
          owner.empty() ? files.back()->path() : std::string(owner);
      const std::string other =
          absl::StrCat(Quote(place),
                       " was trained on another base than this embedding has: ",
                       wanted.identity.empty() ? "none" : Quote(wanted.path));
      adopts |= saved.columns[0] == kValues &&
                (wanted.merged_from == kAnyBase ||
                 rows->columns()->values().stands_alone);
      if (!adopts || deltas.size() > 1) return FailedPrecondition(other);
      if (base = nullptr; wanted.values.empty()) continue;
      const StatusOr<CheckpointPtr> found =
          OpenBase(place, wanted, {}, workers);
      TF_RETURN_IF_ERROR(WithContext(found.status(), other));
      TF_ASSIGN_OR_RETURN(base,
                          BaseRows::Open(*found, wanted.keys, wanted.values,
                                         rows->options().key_dtype,
                                         delta->values->shape[1], workers));
    }
    if (deltas.size() == before)
      return NotFound(Quote(path), " holds no delta",
                      scope.empty() ? "" : " under " + Quote(scope));
  }
  if (!needs_state && !deltas.empty() &&
      !saved.Fits(deltas[0], *rows->columns()))
    saved = {{saved.columns[0]}, -1};
  return rows->Restore(deltas, base, saved, shard, resizes, workers);
}

Status RestoreColumns(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto rows, EmbeddingInput(ctx));
  Restoring how;
  TF_ASSIGN_OR_RETURN(how.saved, SavedOf(ctx));
  TF_ASSIGN_OR_RETURN(how.owner, StringInput(ctx, 2));
  TF_RETURN_IF_ERROR(ReadAttrs(ctx, "adopts_base", how.adopts, "resizes",
                               how.resizes, "needs_state", how.needs_state));
  return Restore(ctx, rows.get(), how);
}

MutableRows::Saved WithStateOf(const Optimizer& optimizer) {
  MutableRows::Saved saved{{kValues}, static_cast<int64_t>(optimizer.rule)};
  std::copy_n(optimizer.slots.begin(), optimizer.NeededSlots(),
              std::back_inserter(saved.columns));
  return saved;
}

Status SaveAsInFormat2(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto open, OpenedInput(ctx));
  TF_ASSIGN_OR_RETURN(const std::string_view prefix, StringInput(ctx, 1));
  TF_ASSIGN_OR_RETURN(const std::string_view settings, StringInput(ctx, 3));
  TF_ASSIGN_OR_RETURN(const auto scope, Attr<std::string>(ctx, "scope"));
  const auto base = Flat<tstring>(ctx->input(2));
  if (base.size() != 5)
    return InvalidArgument("a base is described by 5 strings, not ",
                           base.size());
  return open->rows->Save(WithStateOf(open->optimizer), prefix, scope,
                          {base[0], base[1], base[2], base[3], base[4]},
                          settings, WorkersOf(ctx));
}

Status RestoreAsInFormat2(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto open, OpenedInput(ctx));
  return Restore(ctx, open->rows.get(), {WithStateOf(open->optimizer)});
}

CKPT_KERNEL("Ckpt>SaveColumns", SaveColumns);
CKPT_KERNEL("Ckpt>ClearKeptBases", ClearKept);
CKPT_KERNEL("Ckpt>DescribeDelta", DescribeDelta);
CKPT_KERNEL("Ckpt>OpenBase", OpenDeltaBase);
CKPT_KERNEL("Ckpt>RestoreColumns", RestoreColumns);
CKPT_KERNEL("Ckpt>EmbeddingSave", SaveAsInFormat2);
CKPT_KERNEL("Ckpt>EmbeddingRestore", RestoreAsInFormat2);

}  // namespace
}  // namespace ckpt
