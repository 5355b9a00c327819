#include <mutex>

#include "cc/read/slices.h"
#include "cc/tf/table/table_resource.h"
#include "cc/tf/tensor/tensor_resource.h"

namespace ckpt {
namespace {

// Held for a moment, to take or replace two snapshots together.
std::mutex switching;

Status Refusal(std::string_view found, std::string_view served) {
  return InvalidArgument("cannot reload: the new data has ", found,
                         ", but what is served has ", served);
}

std::string RowsText(DataType dtype, absl::Span<const int64_t> row_shape) {
  return absl::StrCat("rows of ", DtypeName(dtype), ShapeText(row_shape));
}

Status PrepareTensor(const TensorResource& old, const TensorResource& fresh,
                     const Workers& workers) {
  TF_ASSIGN_OR_RETURN(const StoredTensor served, old.Get());
  TF_ASSIGN_OR_RETURN(const StoredTensor next, fresh.Get());
  const Entry &before = *served.entry, &after = *next.entry;
  TF_RETURN_IF_ERROR(after.error);
  // A delta is float32 whatever its base is.
  const auto row = [](const Entry& entry) {
    return absl::MakeConstSpan(entry.shape).subspan(!entry.shape.empty());
  };
  if ((after.dtype != before.dtype && after.dtype != served.dtype &&
       !after.derived) ||
      after.shape.size() != before.shape.size() || row(after) != row(before))
    return About(after, Refusal(RowsText(after.dtype, row(after)),
                                RowsText(before.dtype, row(before))));
  TF_RETURN_IF_ERROR(CheckBeforeServing(after, workers));
  MapCachedPages(after);
  return OkStatus();
}

Status PrepareTable(const TableResource& old, const TableResource& fresh,
                    const Workers& workers) {
  TF_ASSIGN_OR_RETURN(const auto served, old.Get());
  TF_ASSIGN_OR_RETURN(const auto next, fresh.Get());
  const auto text = [](const Table& table) {
    return absl::StrCat(
        DtypeName(table.key_dtype()), " keys and ",
        RowsText(table.values().dtype(), table.values().row_shape()));
  };
  if (text(*next) != text(*served)) return Refusal(text(*next), text(*served));
  const IndexStorage& index = next->index().storage();
  TF_RETURN_IF_ERROR(index.Read(workers, [] { return OkStatus(); }));
  index.MapCachedPages();
  if (const Entry* values = next->values().stored()) {
    TF_RETURN_IF_ERROR(CheckBeforeServing(*values, workers));
    MapCachedPages(*values);
  }
  return OkStatus();
}

Status Replace(OpKernelContext* ctx) {
  int tensors, tables;
  TF_RETURN_IF_ERROR(ReadAttrs(ctx, "tensors", tensors, "tables", tables));
  if (tensors > 1 || tables > 1)
    return InvalidArgument("a reload takes at most one tensor and one table");
  RefCountPtr<TensorResource> tensor[2];
  RefCountPtr<TableResource> table[2];
  for (int i = 0; i < 2 * tensors; ++i) {
    TF_ASSIGN_OR_RETURN(tensor[i], ResourceInput<TensorResource>(ctx, i));
  }
  for (int i = 0; i < 2 * tables; ++i) {
    TF_ASSIGN_OR_RETURN(table[i], TableInput(ctx, 2 * tensors + i));
  }
  if (tensors)
    TF_RETURN_IF_ERROR(PrepareTensor(*tensor[0], *tensor[1], WorkersOf(ctx)));
  if (tables)
    TF_RETURN_IF_ERROR(PrepareTable(*table[0], *table[1], WorkersOf(ctx)));

  // Unmapping the old files takes a while, so it comes after the lock.
  std::shared_ptr<const void> retired[2];
  std::lock_guard lock(switching);
  if (tensors)
    retired[0] = tensor[0]->snapshot().Replace(tensor[1]->snapshot().Take());
  if (tables)
    retired[1] = table[0]->snapshot().Replace(table[1]->snapshot().Take());
  return OkStatus();
}

template <typename Filed>
void OutputUnlisted(OpKernelContext* ctx, int output, Filed* resource) {
  Tensor handle(tensorflow::DT_RESOURCE, TensorShape());
  handle.scalar<tensorflow::ResourceHandle>()() =
      tensorflow::ResourceHandle::MakeRefCountingHandle(resource,
                                                        ctx->device()->name());
  ctx->set_output(output, std::move(handle));
}

Status Pin(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto tensor, ResourceInput<TensorResource>(ctx, 0));
  TF_ASSIGN_OR_RETURN(const auto table, TableInput(ctx, 1));
  RefCountPtr<TensorResource> rows(new TensorResource(tensor->dtype(), {}));
  RefCountPtr<TableResource> keys(
      new TableResource(table->key_dtype(), table->value_dtype(), {}, ""));
  rows->CountAs(*tensor), keys->CountAs(*table);
  {
    std::lock_guard lock(switching);
    rows->snapshot().Replace(tensor->snapshot().Take());
    keys->snapshot().Replace(table->snapshot().Take());
  }
  OutputUnlisted(ctx, 0, rows.release());
  OutputUnlisted<tensorflow::lookup::LookupInterface>(ctx, 1, keys.release());
  return OkStatus();
}

Status VersionOf(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto* handle,
                      ScalarInput<tensorflow::ResourceHandle>(ctx, 0));
  const auto* resource =
      dynamic_cast<const Versioned*>(handle->resource().get());
  if (resource == nullptr)
    return InvalidArgument("this resource has no versions");
  ctx->set_output(0, Tensor(resource->version()));
  return OkStatus();
}

Status SuccessorName(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const CheckpointPtr checkpoint, CheckpointInput(ctx, 0));
  TF_ASSIGN_OR_RETURN(std::string_view name, StringInput(ctx, 1));
  TF_ASSIGN_OR_RETURN(const auto role, Attr<std::string>(ctx, "role"));
  if (const PackedLayout* packed = checkpoint->packed();
      packed != nullptr && name != "keys") {
    const bool by_id = (role == "ids" || role == "rows") &&
                       checkpoint->FindKey("rows") != nullptr;
    name = role == "keys" ? "keys" : by_id ? "rows" : "values";
    if (role == "ids" && !by_id && checkpoint->FindKey("keys") != nullptr &&
        !packed->header.keys_are_rows)
      return InvalidArgument(
          "cannot reload: the rows of ", Quote(checkpoint->path()),
          " belong to its keys, but what is served takes row numbers");
  }
  ctx->set_output(0, Tensor(tstring(name)));
  return OkStatus();
}

CKPT_KERNEL("Ckpt>Replace", Replace);
CKPT_KERNEL("Ckpt>Pin", Pin);
CKPT_KERNEL("Ckpt>Version", VersionOf);
CKPT_KERNEL("Ckpt>SuccessorName", SuccessorName);

}  // namespace
}  // namespace ckpt
