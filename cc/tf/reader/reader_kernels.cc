#include "cc/catalog/interleave.h"
#include "cc/checkpoint/extract_plan.h"
#include "cc/table/packed_index.h"
#include "cc/tf/common/handles.h"
#include "cc/tf/reader/reader_resource.h"
#include "cc/tf/shares/server_link.h"

namespace ckpt {
namespace {

// Whether a shared reader is what this op would have opened.
Status CheckShared(const ReaderResource& reader, const std::string& path,
                   const OpenOptions& options, const std::string& name) {
  if (reader.closed()) return OkStatus();
  TF_ASSIGN_OR_RETURN(const CheckpointPtr checkpoint, reader.Get());
  const auto same_path = [&] {
    const StatusOr<Location> location = Locate(path);
    return location.ok() && location->path == checkpoint->path();
  };
  if (reader.given_path() != path && !same_path())
    return InvalidArgument("shared_name ", Quote(name), " is in use for ",
                           Quote(reader.given_path()), ", not ", Quote(path));
  const OpenOptions& used = checkpoint->options();
  if (used.verify != options.verify || used.mmap != options.mmap ||
      used.fingerprint != options.fingerprint) {
    return InvalidArgument("shared_name ", Quote(name),
                           " is in use with other verify or mmap options");
  }
  return OkStatus();
}

Status ForgetIfClosed(OpKernelContext* ctx, const std::string& name) {
  TF_ASSIGN_OR_RETURN(const std::string container, ContainerOf(ctx));
  ReaderResource* earlier;
  if (ctx->resource_manager()->Lookup(container, name, &earlier).ok() &&
      RefCountPtr<ReaderResource>(earlier)->closed())
    ctx->resource_manager()
        ->Delete<ReaderResource>(container, name)
        .IgnoreError();
  return OkStatus();
}

Status OpenReader(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const std::string_view given, StringInput(ctx, 0));
  TF_ASSIGN_OR_RETURN(const std::string path, AbsolutePath(given));
  OpenOptions options;
  std::string name;
  bool reopen;
  TF_RETURN_IF_ERROR(ReadAttrs(ctx, "verify", options.verify, "mmap",
                               options.mmap, "fingerprint", options.fingerprint,
                               "reader_name", name, "reopen", reopen,
                               "as_stored", options.as_stored));
  if (!name.empty() && reopen) TF_RETURN_IF_ERROR(ForgetIfClosed(ctx, name));
  TF_ASSIGN_OR_RETURN(
      const auto reader,
      OutputSharedHandle<ReaderResource>(
          ctx, name, [&]() -> StatusOr<RefCountPtr<ReaderResource>> {
            TF_ASSIGN_OR_RETURN(
                CheckpointPtr checkpoint,
                Checkpoint::Open(path, options, WorkersOf(ctx)));
            return RefCountPtr<ReaderResource>(
                new ReaderResource(std::move(checkpoint), path));
          }));
  return CheckShared(*reader, path, options, name);
}

Status CopyReader(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(CheckpointPtr checkpoint, CheckpointInput(ctx, 0));
  TF_ASSIGN_OR_RETURN(const auto spread, SpreadOverServers(ctx));
  if (spread) {
    OpenOptions options = checkpoint->options();
    options.earlier = checkpoint;
    TF_ASSIGN_OR_RETURN(
        checkpoint,
        Checkpoint::Open(checkpoint->path(), options, WorkersOf(ctx), spread));
  }
  return OutputOwningHandle(ctx, RefCountPtr<ReaderResource>(new ReaderResource(
                                     checkpoint, checkpoint->path())));
}

Status CloseReader(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto reader, ResourceInput<ReaderResource>(ctx, 0));
  reader->Close();
  return OkStatus();
}

Status VerifyAll(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const CheckpointPtr checkpoint, CheckpointInput(ctx, 0));
  return VerifyWithIndex(checkpoint, WorkersOf(ctx));
}

Status Identify(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const CheckpointPtr checkpoint, CheckpointInput(ctx, 0));
  TF_ASSIGN_OR_RETURN(const std::string fingerprint,
                      checkpoint->Fingerprint(WorkersOf(ctx)));
  ctx->set_output(0, Tensor(tstring(checkpoint->path())));
  ctx->set_output(1, Tensor(tstring(fingerprint)));
  return OkStatus();
}

Status DescribeReader(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const CheckpointPtr checkpoint, CheckpointInput(ctx, 0));
  ctx->set_output(0, Tensor(tstring(checkpoint->path())));
  ctx->set_output(1, Tensor(checkpoint->options().verify));
  ctx->set_output(2, Tensor(checkpoint->options().mmap));
  return OkStatus();
}

Status List(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const CheckpointPtr checkpoint, CheckpointInput(ctx, 0));
  std::vector<std::string_view> keys;
  std::vector<int32_t> dtypes, ranks;
  std::vector<int64_t> dims;
  for (const Entry& entry : checkpoint->entries()) {
    keys.push_back(entry.name);
    dtypes.push_back(entry.dtype);
    ranks.push_back(entry.shape.size());
    dims.insert(dims.end(), entry.shape.begin(), entry.shape.end());
  }
  ctx->set_output(0, VectorTensor<tstring>(keys));
  ctx->set_output(1, VectorTensor<int32_t>(dtypes));
  ctx->set_output(2, VectorTensor<int32_t>(ranks));
  ctx->set_output(3, VectorTensor<int64_t>(dims));
  return OkStatus();
}

Status Contains(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const CheckpointPtr checkpoint, CheckpointInput(ctx, 0));
  TF_ASSIGN_OR_RETURN(const std::string_view name, StringInput(ctx, 1));
  TF_ASSIGN_OR_RETURN(const bool found, checkpoint->Contains(name));
  ctx->set_output(0, Tensor(found));
  return OkStatus();
}

Status DescribeTensor(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const CheckpointPtr checkpoint, CheckpointInput(ctx, 0));
  TF_ASSIGN_OR_RETURN(const std::string_view name, StringInput(ctx, 1));
  TF_ASSIGN_OR_RETURN(const Entry* entry, checkpoint->Find(name));
  if (entry->dtype == tensorflow::DT_INVALID) return entry->error;
  ctx->set_output(0, Tensor(tstring(entry->name)));
  ctx->set_output(1, Tensor(static_cast<int32_t>(entry->dtype)));
  ctx->set_output(2, VectorTensor<int64_t>(entry->shape));
  return OkStatus();
}

Status Partitions(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const CheckpointPtr checkpoint, CheckpointInput(ctx, 0));
  TF_ASSIGN_OR_RETURN(const std::string_view name, StringInput(ctx, 1));
  TF_ASSIGN_OR_RETURN(const Entry* entry, checkpoint->Find(name));
  ctx->set_output(0, Tensor(CountPartitions(*entry)));
  return OkStatus();
}

Status IdentifyTensor(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const CheckpointPtr checkpoint, CheckpointInput(ctx, 0));
  TF_ASSIGN_OR_RETURN(const std::string_view name, StringInput(ctx, 1));
  TF_ASSIGN_OR_RETURN(const Entry* entry, checkpoint->Find(name));
  TF_ASSIGN_OR_RETURN(const auto asked, Attr<std::string>(ctx, "recipe"));
  const FingerprintRecipe recipe =
      asked == "samples"      ? FingerprintRecipe::kSamples
      : asked == "every_byte" ? FingerprintRecipe::kEveryByte
                              : checkpoint->recipe();
  TF_RETURN_IF_ERROR(CheckFirstUse(*entry, WorkersOf(ctx)));
  TF_ASSIGN_OR_RETURN(const std::string fingerprint,
                      checkpoint->Fingerprint(*entry, recipe, WorkersOf(ctx)));
  ctx->set_output(0, Tensor(tstring(fingerprint)));
  return OkStatus();
}

Status ExtractTensors(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const CheckpointPtr checkpoint, CheckpointInput(ctx, 0));
  TF_ASSIGN_OR_RETURN(const std::string_view prefix, StringInput(ctx, 3));
  const auto names = Flat<tstring>(ctx->input(1)),
             new_names = Flat<tstring>(ctx->input(2));
  TF_ASSIGN_OR_RETURN(const auto cast,
                      Attr<std::vector<DataType>>(ctx, "cast"));
  if (names.size() != new_names.size() || cast.size() > 1)
    return InvalidArgument(
        "extract needs a new name for each name, and at most one dtype");
  ExtractRequest request;
  TF_RETURN_IF_ERROR(ReadAttrs(ctx, "all", request.all, "exclude",
                               request.exclude, "without_optimizer",
                               request.without_optimizer));
  if (!cast.empty()) request.dtype = cast[0];
  for (size_t i = 0; i < names.size(); ++i)
    request.wanted.emplace_back(names[i], new_names[i]);
  TF_ASSIGN_OR_RETURN(const auto tensors,
                      PlanExtract(*checkpoint, request, prefix));
  TF_ASSIGN_OR_RETURN(const auto warnings,
                      Extract(*checkpoint, tensors, prefix, WorkersOf(ctx)));
  if (ctx->num_outputs() > 0) {
    ctx->set_output(0, VectorTensor<tstring>(warnings));
  } else {
    for (const std::string& warning : warnings) LOG(WARNING) << warning;
  }
  return OkStatus();
}

CKPT_KERNEL("Ckpt>Reader", OpenReader);
CKPT_KERNEL("Ckpt>CopyReader", CopyReader);
CKPT_KERNEL("Ckpt>Close", CloseReader);
CKPT_KERNEL("Ckpt>Verify", VerifyAll);
CKPT_KERNEL("Ckpt>Identify", Identify);
CKPT_KERNEL("Ckpt>IdentifyTensor", IdentifyTensor);
CKPT_KERNEL("Ckpt>DescribeReader", DescribeReader);
CKPT_KERNEL("Ckpt>List", List);
CKPT_KERNEL("Ckpt>Contains", Contains);
CKPT_KERNEL("Ckpt>Describe", DescribeTensor);
CKPT_KERNEL("Ckpt>CountPartitions", Partitions);
CKPT_KERNEL("Ckpt>Extract", ExtractTensors);
CKPT_KERNEL("Ckpt>ExtractV2", ExtractTensors);

}  // namespace
}  // namespace ckpt
