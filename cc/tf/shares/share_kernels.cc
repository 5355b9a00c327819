#include "cc/checkpoint/checkpoint.h"
#include "cc/read/stored_rows.h"
#include "cc/search/shares.h"
#include "cc/tf/common/kernel.h"

namespace ckpt {
namespace {

// It belongs to its session, which frees it.
struct OpenShare : tensorflow::ResourceBase {
  std::string DebugString() const override { return "a share of a matrix"; }

  Lazy<StoredRows> matrix;
};

StatusOr<StoredRows> OpenMatrix(OpKernelContext* ctx) {
  std::string path, name;
  OpenOptions options;
  TF_RETURN_IF_ERROR(ReadAttrs(ctx, "path", path, "tensor_name", name,
                               "fingerprint", options.fingerprint, "verify",
                               options.verify));
  TF_ASSIGN_OR_RETURN(const CheckpointPtr checkpoint,
                      Checkpoint::Open(path, options, WorkersOf(ctx)));
  TF_ASSIGN_OR_RETURN(const Entry* entry, checkpoint->Find(name));
  TF_RETURN_IF_ERROR(CheckHasRows(*entry));
  if (HoldsBytes(entry->dtype))
    return InvalidArgument("only rows of numbers have shares");
  TF_RETURN_IF_ERROR(CheckFirstUse(*entry, WorkersOf(ctx)));
  return StoredRows(*entry, checkpoint);
}

Status WithShare(
    OpKernelContext* ctx,
    absl::FunctionRef<Status(const StoredRows&, int64_t, int64_t)> use) {
  tensorflow::ResourceMgr& resources = *ctx->resource_manager();
  std::string path, name;
  int64_t begin, end;
  TF_RETURN_IF_ERROR(ReadAttrs(ctx, "path", path, "tensor_name", name, "begin",
                               begin, "end", end));
  OpenShare* found;
  TF_RETURN_IF_ERROR(resources.LookupOrCreate<OpenShare>(
      resources.default_container(), absl::StrCat(path, "\n", name), &found,
      [](OpenShare** made) {
        *made = new OpenShare;
        return OkStatus();
      }));
  const RefCountPtr<OpenShare> share(found);
  TF_ASSIGN_OR_RETURN(const StoredRows* matrix,
                      share->matrix.Get([&] { return OpenMatrix(ctx); }));
  if (begin > end || end > matrix->rows())
    return InvalidArgument("the share passes the ", matrix->rows(), " rows");
  return use(*matrix, begin, end);
}

Status ShareRows(OpKernelContext* ctx) {
  return WithShare(ctx, [&](const StoredRows& matrix, int64_t, int64_t) {
    const auto ids = Flat<int64_t>(ctx->input(0));
    TF_RETURN_IF_ERROR(matrix.CheckIds(ids));
    TF_ASSIGN_OR_RETURN(
        Tensor * bytes,
        AllocateOutput(ctx, 0,
                       {static_cast<int64_t>(ids.size()), matrix.row_bytes()}));
    return matrix.Gather(ids, bytes->data(), WorkersOf(ctx));
  });
}

Status ShareTopK(OpKernelContext* ctx) {
  const auto settings = Flat<int64_t>(ctx->input(0));
  if (settings.size() != 4 || !IsRow(settings[1], 3))
    return InvalidArgument("these are not the settings of a search");
  TF_ASSIGN_OR_RETURN(const float* recall, ScalarInput<float>(ctx, 1));
  TF_ASSIGN_OR_RETURN(const std::string_view queries, StringInput(ctx, 2));
  TF_ASSIGN_OR_RETURN(const std::string_view bias, StringInput(ctx, 3));
  const auto list = [&](int input) {
    const auto numbers = Flat<int64_t>(ctx->input(input));
    return std::vector(numbers.begin(), numbers.end());
  };
  const ShareSearch request{settings[0],
                            static_cast<Metric>(settings[1]),
                            *recall,
                            settings[2] == tensorflow::DT_FLOAT
                                ? tensorflow::DT_FLOAT
                                : tensorflow::DT_DOUBLE,
                            queries,
                            std::string(bias),
                            settings[3] ? std::optional(list(4)) : std::nullopt,
                            list(5),
                            list(6)};
  return WithShare(
      ctx, [&](const StoredRows& matrix, int64_t begin, int64_t end) -> Status {
        TF_ASSIGN_OR_RETURN(
            const ShareResults found,
            SearchShare(matrix, begin, end, request, WorkersOf(ctx)));
        ctx->set_output(0, VectorTensor<double>(found.scores));
        ctx->set_output(1, VectorTensor<int64_t>(found.rows));
        return OkStatus();
      });
}

CKPT_KERNEL("Ckpt>ShareRows", ShareRows);
CKPT_KERNEL("Ckpt>ShareTopK", ShareTopK);

}  // namespace
}  // namespace ckpt
