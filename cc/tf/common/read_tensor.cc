#include "cc/tf/common/read_tensor.h"

#include "cc/base/cast.h"
#include "tensorflow/core/framework/tensor.pb.h"
#include "tensorflow/core/framework/variant.h"
#include "tensorflow/core/framework/variant_encode_decode.h"
#include "tensorflow/core/framework/variant_op_registry.h"

namespace ckpt {
namespace {

Status DecodeVariants(absl::Span<const tstring> serialized,
                      tensorflow::Variant* out) {
  for (size_t i = 0; i < serialized.size(); ++i) {
    tensorflow::VariantTensorDataProto proto;
    if (serialized[i].size() > INT32_MAX ||
        !proto.ParseFromString(std::string_view(serialized[i])))
      return DataLoss("variant ", i, " is unreadable");
    const std::string type(proto.type_name());
    out[i] = std::move(proto);
    if (!tensorflow::DecodeUnaryVariant(&out[i]))
      return absl::UnimplementedError(
          "this process cannot decode variants of type " + Quote(type));
  }
  return OkStatus();
}

}  // namespace

StatusOr<Tensor> ReadAs(const Entry& entry, DataType dtype,
                        absl::Span<const int64_t> shape, const Workers& workers,
                        absl::FunctionRef<Status(void*)> read) {
  if (dtype != entry.dtype) TF_RETURN_IF_ERROR(CheckCastable(entry, dtype));
  const bool variants = dtype == tensorflow::DT_VARIANT;
  TF_ASSIGN_OR_RETURN(
      Tensor stored,
      AllocateTensor(variants ? tensorflow::DT_STRING : entry.dtype, shape));
  TF_RETURN_IF_ERROR(read(stored.data()));
  if (stored.dtype() == dtype) return stored;
  TF_ASSIGN_OR_RETURN(Tensor result, AllocateTensor(dtype, shape));
  TF_RETURN_IF_ERROR(
      variants ? About(entry, DecodeVariants(Flat<tstring>(stored),
                                             static_cast<tensorflow::Variant*>(
                                                 result.data())))
               : Cast(entry.dtype, stored.data(), dtype, result.data(),
                      stored.NumElements(), workers));
  return result;
}

}  // namespace ckpt
