#include "cc/formats/v2_writer.h"
#include "cc/tf/common/handles.h"
#include "cc/tf/table/table_resource.h"
#include "tensorflow/core/kernels/lookup_util.h"

namespace ckpt {
namespace {

using tensorflow::lookup::LookupInterface;

Status MakeTable(OpKernelContext* ctx) {
  DataType key_dtype, value_dtype;
  tensorflow::PartialTensorShape value_shape;
  std::string name;
  TF_RETURN_IF_ERROR(ReadAttrs(ctx, "key_dtype", key_dtype, "value_dtype",
                               value_dtype, "value_shape", value_shape,
                               "shared_name", name));
  if (ElementSize(value_dtype) == 0 || value_dtype == tensorflow::DT_VARIANT)
    return InvalidArgument("a table cannot hold ", DtypeName(value_dtype),
                           " values");
  // Filed as a LookupInterface, which is what stock's ops look for.
  TF_ASSIGN_OR_RETURN(
      const auto table, OutputSharedHandle<LookupInterface>(ctx, name, [&] {
        return RefCountPtr<LookupInterface>(
            new TableResource(key_dtype, value_dtype, value_shape));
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
  return FindTensors(*table, keys, fallback, *values, WorkersOf(ctx));
}

Status SaveTable(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto resource, TableInput(ctx));
  TF_ASSIGN_OR_RETURN(const auto table, resource->Get());
  TF_ASSIGN_OR_RETURN(const std::string_view prefix, StringInput(ctx, 1));
  return WriteBundle(prefix, table->Streams(WorkersOf(ctx)));
}

CKPT_KERNEL("Ckpt>Table", MakeTable);
CKPT_KERNEL("Ckpt>TableFind", Find);
CKPT_KERNEL("Ckpt>SaveTable", SaveTable);

}  // namespace
}  // namespace ckpt
