#include "cc/read/row_source.h"

#include <cstring>
#include <numeric>
#include <vector>

#include "cc/base/buffer.h"
#include "cc/base/cast.h"
#include "tensorflow/core/framework/types.h"

namespace ckpt {
namespace {

// `Size` is a constant where that turns memcpy into one instruction.
template <typename Size>
Status CopyMapped(const RowMap& map, Size row_bytes,
                  absl::Span<const int64_t> ids, char* out,
                  const Workers& workers) {
  return workers.ForShrinkingRanges(
      ids.size(), map.grain(), [&](int64_t begin, int64_t end) {
        map.Visit(ids.subspan(begin, end - begin),
                  [to = out + begin * row_bytes, row_bytes](size_t i,
                                                            const char* row) {
                    if (row_bytes >= 64)
                      PrefetchOutput(to + i * row_bytes, row_bytes);
                    std::memcpy(to + i * row_bytes, row, row_bytes);
                  });
        return OkStatus();
      });
}

class RowsOfOtherType : public RowSource {
 public:
  RowsOfOtherType(const RowSource& rows, DataType dtype)
      : RowSource(dtype, rows.rows(), rows.row_shape()), source_(rows) {}

  Status ReadRows(int64_t begin, int64_t end, void* out,
                  const Workers& workers) const override {
    std::vector<char> stored((end - begin) * source_.row_bytes());
    TF_RETURN_IF_ERROR(source_.ReadRows(begin, end, stored.data(), workers));
    return Cast(source_.dtype(), stored.data(), dtype(), out,
                (end - begin) * width(), workers);
  }

 private:
  Status Copy(absl::Span<const int64_t> ids, void* out,
              const Workers& workers) const override {
    std::vector<char> stored(ids.size() * source_.row_bytes());
    TF_RETURN_IF_ERROR(source_.Gather(ids, stored.data(), workers));
    for (size_t begin = 0, end; begin < ids.size(); begin = end + 1) {
      for (end = begin; end < ids.size() && IsRow(ids[end], rows());) ++end;
      TF_RETURN_IF_ERROR(
          Cast(source_.dtype(), stored.data() + begin * source_.row_bytes(),
               dtype(), static_cast<char*>(out) + begin * row_bytes(),
               (end - begin) * width(), workers));
    }
    return OkStatus();
  }

  const RowSource& source_;
};

}  // namespace

bool RowSource::has_real_vectors() const {
  return IsNumber(dtype_) && !tensorflow::DataTypeIsComplex(dtype_) &&
         !row_shape_.empty() && width() > 0;
}

Status RowSource::Gather(absl::Span<const int64_t> ids, void* out,
                         const Workers& workers) const {
  const int64_t bytes = row_bytes();
  if (ids.empty() || rows_ == 0 || bytes == 0) return OkStatus();
  AdviseHugePages(out, ids.size() * bytes);
  const std::optional<RowMap> map = Map(ids.size());
  if (!map)
    return workers.CheckingAtEnd(
        [&](const Workers& workers) { return Copy(ids, out, workers); });
  const auto copy = [&](auto size) {
    return CopyMapped(*map, size, ids, static_cast<char*>(out), workers);
  };
  TF_RETURN_IF_ERROR(bytes == 8   ? copy(std::integral_constant<int64_t, 8>())
                     : bytes == 4 ? copy(std::integral_constant<int64_t, 4>())
                                  : copy(bytes));
  return map->Unchanged() ? OkStatus() : Copy(ids, out, workers);
}

Status RowSource::ReadRows(int64_t begin, int64_t end, void* out,
                           const Workers& workers) const {
  std::vector<int64_t> ids(end - begin);
  std::iota(ids.begin(), ids.end(), begin);
  return Gather(ids, out, workers);
}

std::unique_ptr<RowSource> CastRows(const RowSource& rows, DataType dtype) {
  return std::make_unique<RowsOfOtherType>(rows, dtype);
}

Status RowSource::Scan(const Workers& workers, ChunkVisitor visit) const {
  Elements buffer(dtype_);
  return Workers().ForRanges(
      rows_, (1 << 16) / (width() + 1), [&](int64_t begin, int64_t end) {
        TF_RETURN_IF_ERROR(workers.CheckStop());
        void* elements = buffer.Resize((end - begin) * width());
        TF_RETURN_IF_ERROR(ReadRows(begin, end, elements, workers));
        return visit(elements, (end - begin) * width());
      });
}

}  // namespace ckpt
