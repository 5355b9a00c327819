#include "cc/table/table.h"

#include <algorithm>
#include <memory>

#include "cc/table/key_hash.h"
#include "cc/table/key_index_builder.h"

namespace ckpt {
namespace {

bool HalvesEqual(DataType dtype, const void* elements, int64_t half) {
  const auto equal = [](const auto* first, int64_t size) {
    return std::equal(first, first + size, first + size);
  };
  return HoldsBytes(dtype) ? equal(static_cast<const tstring*>(elements), half)
                           : equal(static_cast<const char*>(elements),
                                   half * ElementSize(dtype));
}

}  // namespace

std::string KeyText(DataType dtype, const void* key) {
  if (dtype == tensorflow::DT_STRING)
    return Quote(*static_cast<const tstring*>(key));
  return absl::StrCat(dtype == tensorflow::DT_INT32
                          ? *static_cast<const int32_t*>(key)
                          : *static_cast<const int64_t*>(key));
}

Status InvertRows(TableRows& rows, const Workers& workers) {
  Column ids(tensorflow::DT_INT64);
  TF_RETURN_IF_ERROR(
      rows.values->Scan(workers, [&](const void* elements, int64_t count) {
        return ids.Append(elements, count);
      }));
  const int64_t count = ids.size();
  rows.values = ColumnRows(std::exchange(rows.keys, std::move(ids)), count);
  return OkStatus();
}

StatusOr<std::unique_ptr<const Table>> Table::Build(
    TableRows rows, const Column& ignored_keys, OnDuplicate on_duplicate,
    const Workers& workers, const std::string& spill_directory) {
  if (!rows.index) {
    const IndexOptions options{
        on_duplicate == OnDuplicate::kLast,
        spill_directory.empty() ? ProcessSeed() : kHashOdd[1], spill_directory};
    TF_ASSIGN_OR_RETURN(
        rows.index,
        BuildKeyIndex(std::move(rows.keys), ignored_keys, options, workers));
  }
  std::unique_ptr<const Table> table(new Table(rows));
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
          rows.unit == "row" ? ", and an initializer's ignore_keys drops a "
                               "DenseHashTable's markers"
                             : "");
    }
  }
  return OkStatus();
}

Status Table::Find(const void* keys, int64_t count, const void* fallback,
                   int64_t fallback_size, void* out, const Workers& workers,
                   std::atomic<int64_t>* misses) const {
  return index_.storage().Read(workers, [&] {
    return FindInIndex(keys, count, fallback, fallback_size, out, workers,
                       misses);
  });
}

Status Table::FindInIndex(const void* keys, int64_t count, const void* fallback,
                          int64_t fallback_size, void* out,
                          const Workers& workers,
                          std::atomic<int64_t>* misses) const {
  const int64_t width = values_->width(), key_size = ElementSize(key_dtype());
  // Filling every number first costs less than a mispredicted branch for a few.
  const bool fills_all = width == 1 && !HoldsBytes(values_->dtype());
  const auto find_rows = [&](int64_t begin, int64_t end, int64_t* rows) {
    index_.Find(static_cast<const char*>(keys) + begin * key_size, end - begin,
                rows);
    if (misses != nullptr) {
      uint64_t negative = 0;
#pragma GCC unroll 8
      for (int64_t i = 0; i < end - begin; ++i)
        negative += uint64_t(rows[i]) >> 63;
      *misses += negative;
    }
    if (fills_all)
      FillRepeating(values_->dtype(), fallback, fallback_size, out, begin,
                    end - begin);
    for (int64_t i = begin; !fills_all && i < end; ++i) {
      if (rows[i - begin] == kNoRow)
        FillRepeating(values_->dtype(), fallback, fallback_size, out, i * width,
                      width);
    }
    return OkStatus();
  };
  constexpr int64_t kGrain = 2048;
  if (width == 1 && values_->stored() == nullptr) {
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

Status Table::RowsOf(const void* keys, int64_t count, int64_t* rows,
                     const Workers& workers) const {
  return index_.FindAll(keys, count, rows, workers);
}

Status Table::KeysOf(absl::Span<const int64_t> rows, void* keys,
                     const Workers& workers) const {
  return index_.CopyKeys(rows, keys, workers);
}

StatusOr<const Table::ValueRows*> Table::RowsByValue(
    const Workers& workers) const {
  return rows_by_value_.Get([&]() -> StatusOr<ValueRows> {
    ValueRows pairs;
    int64_t row = 0;
    TF_RETURN_IF_ERROR(
        values_->Scan(workers, [&](const void* values, int64_t count) {
          for (int64_t i = 0; i < count; ++i, ++row) {
            if (Holds(row))
              pairs.emplace_back(static_cast<const int64_t*>(values)[i], row);
          }
          return OkStatus();
        }));
    std::sort(pairs.begin(), pairs.end());
    return pairs;
  });
}

Status Table::Export(int64_t& cursor, int64_t count, void* keys, void* values,
                     const Workers& workers) const {
  std::vector<int64_t> rows;
  for (; static_cast<int64_t>(rows.size()) < count; ++cursor) {
    if (index_.Holds(cursor)) rows.push_back(cursor);
  }
  TF_RETURN_IF_ERROR(KeysOf(rows, keys, workers));
  return values == nullptr ? OkStatus()
                           : values_->Gather(rows, values, workers);
}

}  // namespace ckpt
