#include "cc/read/tensor_stream.h"

#include "cc/base/cast.h"

namespace ckpt {

StatusOr<TensorStream> StreamOf(const Entry& entry, std::string name,
                                DataType dtype, bool verify,
                                const Workers& workers) {
  TF_RETURN_IF_ERROR(entry.error);
  TF_RETURN_IF_ERROR(CheckCastable(entry, dtype));
  return TensorStream{
      std::move(name), dtype, entry.shape,
      [&entry, dtype, verify, workers](ChunkVisitor visit) {
        if (dtype == entry.dtype) return Scan(entry, verify, workers, visit);
        Elements buffer(dtype);
        return Scan(
            entry, verify, workers, [&](const void* stored, int64_t count) {
              void* cast = buffer.Resize(count);
              TF_RETURN_IF_ERROR(
                  Cast(entry.dtype, stored, dtype, cast, count, workers));
              return visit(cast, count);
            });
      }};
}

}  // namespace ckpt
