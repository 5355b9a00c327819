#include "cc/read/tensor_stream.h"

#include "cc/base/cast.h"

namespace ckpt {

StatusOr<TensorStream> StreamOf(const Entry& entry, std::string name,
                                DataType dtype, bool verify,
                                const Workers& workers, CastLoss* loss) {
  TF_RETURN_IF_ERROR(entry.error);
  TF_RETURN_IF_ERROR(CheckCastable(entry, dtype));
  return TensorStream{
      std::move(name), dtype, entry.shape,
      [&entry, dtype, verify, workers, loss](ChunkVisitor visit) {
        // A copy would get checksums of its own, which must not vouch for
        // damage.
        if (verify) TF_RETURN_IF_ERROR(VerifyMember(entry, workers));
        if (dtype == entry.dtype) return Scan(entry, verify, workers, visit);
        Elements buffer(dtype);
        return Scan(
            entry, verify, workers, [&](const void* stored, int64_t count) {
              void* cast = buffer.Resize(count);
              TF_RETURN_IF_ERROR(
                  Cast(entry.dtype, stored, dtype, cast, count, workers));
              if (loss != nullptr)
                TF_RETURN_IF_ERROR(loss->Add(entry.dtype, stored, dtype, cast,
                                             count, workers));
              return visit(cast, count);
            });
      }};
}

TensorStream WithProgress(TensorStream stream, Progress progress) {
  if (!progress) return stream;
  stream.scan = [scan = stream.scan, progress](ChunkVisitor visit) {
    return scan([&](const void* elements, int64_t count) {
      TF_RETURN_IF_ERROR(visit(elements, count));
      progress(count);
      return OkStatus();
    });
  };
  return stream;
}

}  // namespace ckpt
