#include "cc/table/values.h"

#include <algorithm>
#include <numeric>

namespace ckpt {
namespace {

class RowNumberValues : public Values {
 public:
  explicit RowNumberValues(int64_t first)
      : Values(tensorflow::DT_INT64, {}), first_(first) {}

  Status Copy(absl::Span<const int64_t> rows, void* out,
              const Workers&) const override {
    for (size_t i = 0; i < rows.size(); ++i) {
      if (rows[i] >= 0) static_cast<int64_t*>(out)[i] = first_ + rows[i];
    }
    return OkStatus();
  }

 private:
  const int64_t first_;
};

class MemoryValues : public Values {
 public:
  MemoryValues(Column column, const Dims& shape)
      : Values(column.dtype(), shape), column_(std::move(column)) {}

  Status Copy(absl::Span<const int64_t> rows, void* out,
              const Workers& workers) const override {
    constexpr int64_t kAhead = 16;
    const int64_t elements = width(),
                  row_bytes = elements * ElementSize(dtype());
    return workers.ForRanges(
        rows.size(), (256 << 10) / (row_bytes + 64),
        [&](int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i) {
            if (i + kAhead < end && rows[i + kAhead] >= 0)
              column_.Prefetch(rows[i + kAhead] * elements);
            if (rows[i] >= 0)
              column_.CopyTo(rows[i] * elements, elements,
                             static_cast<char*>(out) + i * row_bytes);
          }
          return OkStatus();
        });
  }

  int64_t memory_bytes() const override { return column_.memory_bytes(); }

 private:
  const Column column_;
};

class DiskValues : public Values {
 public:
  DiskValues(CheckpointPtr checkpoint, const Entry& entry)
      : Values(entry.dtype, absl::MakeConstSpan(entry.shape).subspan(1)),
        checkpoint_(std::move(checkpoint)),
        entry_(entry) {}

  Status Copy(absl::Span<const int64_t> rows, void* out,
              const Workers& workers) const override {
    return Gather(entry_, rows, /*skip_invalid=*/true, out, workers);
  }

  Status Scan(int64_t, const Workers& workers,
              ChunkVisitor visit) const override {
    return ckpt::Scan(entry_, checkpoint_->options().verify, workers, visit);
  }

  bool on_disk() const override { return true; }

 private:
  const CheckpointPtr checkpoint_;
  const Entry& entry_;
};

}  // namespace

std::unique_ptr<Values> Values::RowNumbers(int64_t first) {
  return std::make_unique<RowNumberValues>(first);
}

std::unique_ptr<Values> Values::InMemory(Column column, Dims shape) {
  return std::make_unique<MemoryValues>(std::move(column), std::move(shape));
}

std::unique_ptr<Values> Values::OnDisk(CheckpointPtr checkpoint,
                                       const Entry& entry) {
  return std::make_unique<DiskValues>(std::move(checkpoint), entry);
}

Status Values::Scan(int64_t rows, const Workers& workers,
                    ChunkVisitor visit) const {
  Elements buffer(dtype_);
  return Workers().ForRanges(
      rows, (1 << 16) / (width() + 1), [&](int64_t begin, int64_t end) {
        std::vector<int64_t> chunk(end - begin);
        std::iota(chunk.begin(), chunk.end(), begin);
        void* elements = buffer.Resize(chunk.size() * width());
        TF_RETURN_IF_ERROR(Copy(chunk, elements, workers));
        return visit(elements, chunk.size() * width());
      });
}

}  // namespace ckpt
