#include "cc/read/tensor_stream.h"

#include "cc/base/cast.h"

namespace ckpt {

StatusOr<TensorStream> StreamOf(const Entry& entry, std::string name,
                                DataType dtype, const Workers& workers,
                                CastLoss* loss) {
  TF_RETURN_IF_ERROR(entry.error);
  TF_RETURN_IF_ERROR(CheckCastable(entry, dtype));
  const auto scan = [&entry, workers](ChunkVisitor visit) {
    return Scan(entry, workers, visit);
  };
  return CastTo(dtype, {std::move(name), entry.dtype, entry.shape, scan},
                workers, loss);
}

TensorStream CastTo(DataType dtype, TensorStream stream, const Workers& workers,
                    CastLoss* loss) {
  const DataType from = std::exchange(stream.dtype, dtype);
  if (from == dtype) return stream;
  stream.scan = [=, scan = stream.scan](ChunkVisitor visit) {
    Elements buffer(dtype);
    return scan([&](const void* stored, int64_t count) {
      void* cast = buffer.Resize(count);
      TF_RETURN_IF_ERROR(Cast(from, stored, dtype, cast, count, workers));
      if (loss != nullptr)
        TF_RETURN_IF_ERROR(
            loss->Add(from, stored, dtype, cast, count, workers));
      return visit(cast, count);
    });
  };
  return stream;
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
