#include "absl/strings/numbers.h"
#include "cc/io/scratch_file.h"
#include "cc/read/slices.h"
#include "cc/read/stored_rows.h"
#include "cc/search/index_builder.h"
#include "cc/table/packed_writer.h"
#include "cc/tf/common/handles.h"
#include "cc/tf/table/table_resource.h"
#include "cc/tf/tensor/tensor_resource.h"
#include "tensorflow/core/kernels/lookup_util.h"

namespace ckpt {
namespace {

using tensorflow::lookup::LookupInterface;

Status MakeTable(OpKernelContext* ctx) {
  DataType key_dtype, value_dtype;
  tensorflow::PartialTensorShape value_shape;
  std::string name, packing_to;
  TF_RETURN_IF_ERROR(ReadAttrs(ctx, "key_dtype", key_dtype, "value_dtype",
                               value_dtype, "value_shape", value_shape,
                               "shared_name", name, "packing_to", packing_to));
  std::string spill_directory;
  if (!packing_to.empty()) {
    TF_ASSIGN_OR_RETURN(packing_to, AbsolutePath(packing_to));
    spill_directory = ScratchDirectoryFor(packing_to);
  }
  if (ElementSize(value_dtype) == 0 || value_dtype == tensorflow::DT_VARIANT)
    return InvalidArgument("a table cannot hold ", DtypeName(value_dtype),
                           " values");
  // Filed as a LookupInterface, which is what stock's ops look for.
  TF_ASSIGN_OR_RETURN(
      const auto table, OutputSharedHandle<LookupInterface>(ctx, name, [&] {
        return RefCountPtr<LookupInterface>(new TableResource(
            key_dtype, value_dtype, value_shape, spill_directory));
      }));
  return tensorflow::lookup::CheckTableDataTypes(*table, key_dtype, value_dtype,
                                                 ctx->op_kernel().name());
}

Status Find(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto resource, TableInput(ctx));
  TF_ASSIGN_OR_RETURN(const auto table, resource->Get());
  const Tensor &keys = ctx->input(1), &fallback = ctx->input(2);
  Dims shape = DimsOf(keys.shape());
  shape.insert(shape.end(), table->values().row_shape().begin(),
               table->values().row_shape().end());
  TF_ASSIGN_OR_RETURN(Tensor * values, AllocateOutput(ctx, 0, shape));
  return FindTensors(*table, keys, fallback, *values, *resource,
                     WorkersOf(ctx));
}

Status PrefetchTable(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto resource, TableInput(ctx));
  TF_ASSIGN_OR_RETURN(const auto table, resource->Get());
  TF_RETURN_IF_ERROR(table->index().storage().Prefetch());
  const Entry* values = table->values().stored();
  return values == nullptr ? OkStatus() : Prefetch(*values);
}

Status SaveTable(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto resource, TableInput(ctx));
  TF_ASSIGN_OR_RETURN(const auto table, resource->Get());
  TF_ASSIGN_OR_RETURN(const std::string_view prefix, StringInput(ctx, 1));
  return WritePacked(prefix, *table, {}, WorkersOf(ctx)).status();
}

// An attribute's tokens, of which integers are decimal, as elements of a
// Column.
StatusOr<std::vector<std::string>> TokensIn(OpKernelContext* ctx,
                                            const char* attribute,
                                            DataType dtype) {
  TF_ASSIGN_OR_RETURN(auto tokens,
                      Attr<std::vector<std::string>>(ctx, attribute));
  if (dtype == tensorflow::DT_STRING) return tokens;
  for (std::string& token : tokens) {
    int64_t number;
    if (!absl::SimpleAtoi(token, &number))
      return InvalidArgument(attribute, " must be integers, as the keys are");
    token.assign(reinterpret_cast<const char*>(&number), ElementSize(dtype));
  }
  return tokens;
}

// Leaves in `queries` what the builder refers to.
StatusOr<IndexBuilder> IndexBuilderOf(OpKernelContext* ctx,
                                      std::optional<BorrowedRows>& queries) {
  std::string metric;
  int64_t seed;
  TF_RETURN_IF_ERROR(ReadAttrs(ctx, "index", metric, "index_seed", seed));
  if (metric.empty()) return IndexBuilder();
  tensorflow::OpInputList given;
  TF_RETURN_IF_ERROR(ctx->input_list("sample_queries", &given));
  if (given.size() > 1 || (given.size() == 1 && given[0].dims() < 2))
    return InvalidArgument("sample_queries must be one batch of queries");
  if (given.size() == 1) {
    const Dims shape = DimsOf(given[0].shape());
    queries.emplace(given[0].dtype(), given[0].data(), shape[0],
                    absl::MakeConstSpan(shape).subspan(1));
  }
  return SearchIndexBuilder({MetricNamed(metric), static_cast<uint64_t>(seed),
                             queries ? &*queries : nullptr});
}

Status Pack(OpKernelContext* ctx) {
  int tables, tensors;
  int64_t first_row;
  std::vector<DataType> cast;
  PackOptions options;
  TF_RETURN_IF_ERROR(ReadAttrs(ctx, "tables", tables, "tensors", tensors,
                               "first_row", first_row, "cast", cast, "bits",
                               options.bits));
  if (tables > 1 || tensors > 1 || tables + tensors == 0 || cast.size() > 1)
    return InvalidArgument(
        "pack takes a table, a tensor or both, and at most one dtype");
  if (!cast.empty()) options.dtype = cast[0];
  std::optional<BorrowedRows> queries;
  TF_ASSIGN_OR_RETURN(options.search_index, IndexBuilderOf(ctx, queries));
  TF_ASSIGN_OR_RETURN(const std::string_view prefix,
                      StringInput(ctx, tables + tensors));
  const Workers workers = WorkersOf(ctx);
  std::shared_ptr<const Table> table;
  if (tables == 1) {
    TF_ASSIGN_OR_RETURN(const auto resource, TableInput(ctx));
    TF_ASSIGN_OR_RETURN(table, resource->Get());
  }
  std::unique_ptr<RowSource> matrix;
  if (tensors == 1) {
    TF_ASSIGN_OR_RETURN(const StoredTensor stored, TensorInput(ctx, tables));
    TF_RETURN_IF_ERROR(CheckHasRows(*stored.entry));
    matrix = std::make_unique<StoredRows>(*stored.entry, stored.checkpoint);
    if (stored.dtype != stored.entry->dtype) {
      if (options.bits != 0 ||
          options.dtype.value_or(stored.dtype) != stored.dtype)
        return InvalidArgument(
            "pack casts only once; take the tensor in its stored dtype");
      options.dtype = stored.dtype;
    }
  }
  const auto write = [&]() -> StatusOr<std::vector<std::string>> {
    if (!matrix) return WritePacked(prefix, *table, options, workers);
    if (!table) return WritePacked(prefix, nullptr, *matrix, options, workers);
    TF_ASSIGN_OR_RETURN(const auto unknown,
                        TokensIn(ctx, "oov_token", table->key_dtype()));
    TF_ASSIGN_OR_RETURN(const auto reserved,
                        TokensIn(ctx, "reserved_tokens", table->key_dtype()));
    if (!unknown.empty()) options.oov_token = unknown[0];
    return WritePacked(prefix, Placing{*table, first_row, reserved}, *matrix,
                       options, workers);
  };
  TF_ASSIGN_OR_RETURN(const auto warnings, write());
  ctx->set_output(0, VectorTensor<tstring>(warnings));
  return OkStatus();
}

CKPT_KERNEL("Ckpt>Pack", Pack);
CKPT_KERNEL("Ckpt>Table", MakeTable);
CKPT_KERNEL("Ckpt>TableFind", Find);
CKPT_KERNEL("Ckpt>TablePrefetch", PrefetchTable);
CKPT_KERNEL("Ckpt>SaveTable", SaveTable);

}  // namespace
}  // namespace ckpt
