#include "cc/table/table.h"

#include <algorithm>
#include <memory>

namespace ckpt {
namespace {

std::string KeyText(DataType dtype, const void* key) {
  if (dtype == tensorflow::DT_STRING)
    return Quote(*static_cast<const tstring*>(key));
  return absl::StrCat(dtype == tensorflow::DT_INT32
                          ? *static_cast<const int32_t*>(key)
                          : *static_cast<const int64_t*>(key));
}

bool HalvesEqual(DataType dtype, const void* elements, int64_t half) {
  const auto equal = [](const auto* first, int64_t size) {
    return std::equal(first, first + size, first + size);
  };
  return HoldsBytes(dtype) ? equal(static_cast<const tstring*>(elements), half)
                           : equal(static_cast<const char*>(elements),
                                   half * ElementSize(dtype));
}

}  // namespace

StatusOr<std::unique_ptr<const Table>> Table::Build(TableRows rows,
                                                    const Column& ignored_keys,
                                                    OnDuplicate on_duplicate,
                                                    const Workers& workers) {
  TF_ASSIGN_OR_RETURN(
      KeyIndex index,
      KeyIndex::Build(std::move(rows.keys), ignored_keys,
                      on_duplicate == OnDuplicate::kLast, workers));
  std::unique_ptr<const Table> table(
      new Table(std::move(index), std::move(rows.values)));
  if (on_duplicate == OnDuplicate::kError &&
      table->size() < table->source_rows())
    TF_RETURN_IF_ERROR(table->CheckDuplicatesAgree(rows, workers));
  return table;
}

Status Table::CheckDuplicatesAgree(const TableRows& rows,
                                   const Workers& workers) const {
  Elements key_buffer(key_dtype()), value_buffer(values_->dtype());
  void* key = key_buffer.Resize(1);
  void* pair = value_buffer.Resize(2 * values_->width());
  for (int64_t row = 0; row < source_rows(); ++row) {
    if (index_.Holds(row)) continue;
    TF_RETURN_IF_ERROR(workers.CheckStop());
    index_.keys().CopyTo(row, 1, key);
    int64_t first;
    index_.Find(key, 1, &first);
    if (first == kNoRow) continue;  // An ignored key.
    TF_RETURN_IF_ERROR(values_->Gather({first, row}, pair, Workers()));
    if (!HalvesEqual(values_->dtype(), pair, values_->width())) {
      return InvalidArgument(
          rows.source, ": the key ", KeyText(key_dtype(), key),
          " has different values in ", rows.unit, " ", rows.number(first),
          " and ", rows.unit, " ", rows.number(row),
          "; on_duplicate=\"first\" or \"last\" chooses one",
          rows.unit == "row"
              ? ", and ignore_keys drops a DenseHashTable's markers"
              : "");
    }
  }
  return OkStatus();
}

Status Table::Find(const void* keys, int64_t count, const void* fallback,
                   int64_t fallback_size, void* out,
                   const Workers& workers) const {
  const int64_t width = values_->width(), key_size = ElementSize(key_dtype());
  const auto find_rows = [&](int64_t begin, int64_t end, int64_t* rows) {
    index_.Find(static_cast<const char*>(keys) + begin * key_size, end - begin,
                rows);
    for (int64_t i = begin; i < end; ++i) {
      if (rows[i - begin] == kNoRow)
        FillRepeating(values_->dtype(), fallback, fallback_size, out, i * width,
                      width);
    }
    return OkStatus();
  };
  constexpr int64_t kGrain = 2048;
  if (width == 1 && !values_->on_disk()) {
    return workers.ForRanges(count, kGrain, [&](int64_t begin, int64_t end) {
      int64_t rows[kGrain];
      TF_RETURN_IF_ERROR(find_rows(begin, end, rows));
      return values_->Gather(
          {rows, static_cast<size_t>(end - begin)},
          static_cast<char*>(out) + begin * ElementSize(values_->dtype()),
          Workers());
    });
  }
  // Vectors are fetched all at once, which lets reads merge and overlap.
  std::vector<int64_t> rows(count);
  TF_RETURN_IF_ERROR(
      workers.ForRanges(count, kGrain, [&](int64_t begin, int64_t end) {
        return find_rows(begin, end, &rows[begin]);
      }));
  return values_->Gather(rows, out, workers);
}

Status Table::Export(int64_t& cursor, int64_t count, void* keys, void* values,
                     const Workers& workers) const {
  const size_t key_size = ElementSize(key_dtype());
  std::vector<int64_t> rows;
  for (; static_cast<int64_t>(rows.size()) < count; ++cursor) {
    if (!index_.Holds(cursor)) continue;
    index_.keys().CopyTo(cursor, 1,
                         static_cast<char*>(keys) + rows.size() * key_size);
    rows.push_back(cursor);
  }
  return values == nullptr ? OkStatus()
                           : values_->Gather(rows, values, workers);
}

Status Table::ScanKeys(const Workers& workers, ChunkVisitor visit) const {
  for (int64_t begin = 0, end; begin < source_rows(); begin = end + 1) {
    for (end = begin; end < source_rows() && index_.Holds(end);) ++end;
    TF_RETURN_IF_ERROR(index_.keys().Scan(begin, end - begin, workers, visit));
  }
  return OkStatus();
}

Status Table::ScanValues(const Workers& workers, ChunkVisitor visit) const {
  const int64_t width = values_->width(),
                element_size = ElementSize(values_->dtype());
  int64_t position = 0;
  return values_->Scan(workers, [&](const void* elements, int64_t count) {
    const int64_t base = std::exchange(position, position + count);
    // Passes on each stretch of rows that the index holds. Chunks may cut
    // rows.
    for (int64_t begin = base, end; begin < position; begin = end) {
      int64_t row = begin / width;
      const bool held = index_.Holds(row);
      while (row * width < position && index_.Holds(row) == held) ++row;
      end = std::min(row * width, position);
      if (held)
        TF_RETURN_IF_ERROR(visit(
            static_cast<const char*>(elements) + (begin - base) * element_size,
            end - begin));
    }
    return OkStatus();
  });
}

std::vector<TensorStream> Table::Streams(const Workers& workers) const {
  Dims shape = values_->row_shape();
  shape.insert(shape.begin(), size());
  return {
      {"keys",
       key_dtype(),
       {size()},
       [this, workers](ChunkVisitor visit) {
         return ScanKeys(workers, visit);
       }},
      {"values", values_->dtype(), shape, [this, workers](ChunkVisitor visit) {
         return ScanValues(workers, visit);
       }}};
}

}  // namespace ckpt
