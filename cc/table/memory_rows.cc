#include "cc/table/memory_rows.h"

namespace ckpt {
namespace {

class CountingRows : public RowSource {
 public:
  CountingRows(int64_t rows, int64_t first)
      : RowSource(tensorflow::DT_INT64, rows, {}), first_(first) {}

  bool is_row_numbers() const override { return first_ == 0; }

 private:
  Status Copy(absl::Span<const int64_t> ids, void* out,
              const Workers&) const override {
    const int64_t count = rows(), first = first_;
    int64_t unused;
    // Branch-free, since misses come at random.
    for (size_t i = 0; i < ids.size(); ++i) {
      int64_t* const places[] = {&unused, static_cast<int64_t*>(out) + i};
      *places[IsRow(ids[i], count)] = static_cast<uint64_t>(first) + ids[i];
    }
    return OkStatus();
  }

  const int64_t first_;
};

class MemoryRows : public RowSource {
 public:
  MemoryRows(Column column, int64_t rows, const Dims& row_shape)
      : RowSource(column.dtype(), rows, row_shape),
        column_(std::move(column)) {}

  std::optional<RowMap> Map(size_t) const override {
    if (column_.holds_strings()) return std::nullopt;
    RowMap map(rows(), row_bytes());
    map.Add(0, column_[0].data());
    return map;
  }

  Status Scan(const Workers& workers, ChunkVisitor visit) const override {
    return column_.view().Scan(0, rows() * width(), workers, visit);
  }

  int64_t memory_bytes() const override { return column_.memory_bytes(); }

 private:
  Status Copy(absl::Span<const int64_t> ids, void* out,
              const Workers& workers) const override {
    constexpr int64_t kAhead = 16;
    const int64_t strings = width();
    const ColumnView view = column_.view();
    return workers.ForRanges(
        ids.size(), (256 << 10) / (row_bytes() + 64),
        [&](int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i) {
            if (i + kAhead < end && IsRow(ids[i + kAhead], rows()))
              view.Prefetch(ids[i + kAhead] * strings);
            if (IsRow(ids[i], rows()))
              view.CopyTo(ids[i] * strings, strings,
                          static_cast<tstring*>(out) + i * strings);
          }
          return OkStatus();
        });
  }

  const Column column_;
};

}  // namespace

std::unique_ptr<RowSource> RowNumbers(int64_t rows, int64_t first) {
  return std::make_unique<CountingRows>(rows, first);
}

std::unique_ptr<RowSource> ColumnRows(Column column, int64_t rows,
                                      const Dims& row_shape) {
  return std::make_unique<MemoryRows>(std::move(column), rows, row_shape);
}

}  // namespace ckpt
