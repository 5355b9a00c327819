#include "python/tfckpt/serving.h"

#include "cc/base/cast.h"
#include "cc/embedding/pool.h"
#include "cc/read/stored_rows.h"
#include "cc/search/top_k.h"
#include "python/tfckpt/writing.h"

namespace ckpt {
namespace {

Dims DimsOf(const py::array& array) {
  return Dims(array.shape(), array.shape() + array.ndim());
}

template <typename T>
absl::Span<const T> SpanOf(const py::array& array) {
  return {static_cast<const T*>(array.data()),
          static_cast<size_t>(array.size())};
}

}  // namespace

py::array PoolEntry(const Entry& entry, const Int64Array& ids,
                    std::optional<Int64Array> given_splits, int64_t count,
                    const std::optional<py::array>& weights,
                    const std::string& combiner, const std::string& dtype) {
  // The splits are copied, since another thread could change them once they are
  // checked. An id is checked again where it is used.
  const std::vector<int64_t> splits =
      given_splits ? std::vector(given_splits->data(),
                                 given_splits->data() + given_splits->size())
                   : EvenSplits(count, count > 0 ? ids.size() / count : 0);
  const Bags bags{{ids.data(), static_cast<size_t>(ids.size())},
                  splits,
                  CombinerNamed(combiner)};
  Check(CheckSplits(splits, ids.size()));
  Check(CheckRowsStored(entry, bags.ids));
  Dims shape = entry.shape;
  shape[0] = bags.count();
  const DataType result = DtypeFromName(dtype),
                 weight_dtype = weights && weights->itemsize() == 8
                                    ? tensorflow::DT_DOUBLE
                                    : tensorflow::DT_FLOAT;
  const void* factors = weights ? weights->data() : nullptr;
  return ReadArray(
      result, shape,
      [&](void* out, const Workers& workers) {
        return PoolAs(result, StoredRows(entry), bags, weight_dtype, factors,
                      out, nullptr, workers);
      },
      {absl::StatusCode::kInvalidArgument,
       IsNumber(entry.dtype) ? PyExc_IndexError : PyExc_ValueError});
}

py::tuple SearchEntry(const Entry& entry, const py::array& queries, int64_t k,
                      const std::string& metric, const Filters& filters,
                      float recall) {
  Check(CheckHasRows(entry));
  const StoredRows rows(entry);
  Search search{0, k, MetricNamed(metric), RowSubset(rows.rows())};
  search.recall = recall;
  const auto& [excluded, splits, allowed, bias] = filters;
  if (excluded)
    Check(splits ? search.subset->Exclude(SpanOf<int64_t>(*excluded),
                                          SpanOf<int64_t>(*splits))
                 : search.subset->ExcludePadded(SpanOf<int64_t>(*excluded),
                                                DimsOf(*excluded),
                                                queries.size() > rows.width()));
  if (allowed) Check(CheckIsVector("allow", DimsOf(*allowed)));
  if (allowed && allowed->itemsize() == 1) {
    Check(search.subset->AllowWhere(SpanOf<uint8_t>(*allowed)));
  } else if (allowed) {
    search.subset->Allow(SpanOf<int64_t>(*allowed));
  }
  if (bias) {
    Check(CheckIsVector("bias", DimsOf(*bias)));
    search.bias = bias->data(), search.bias_size = bias->size();
  }
  const Dims shape = Checked(search.Prepare(rows, DimsOf(queries)));
  Int64Array best(shape);
  int64_t* const found = best.mutable_data();
  const auto run = [&](auto zero, DataType dtype) {
    using T = decltype(zero);
    const T* values = static_cast<const T*>(queries.data());
    return ReadArray(dtype, shape, [&](void* scores, const Workers& workers) {
      return TopK(rows, search, values, static_cast<T*>(scores), found,
                  workers);
    });
  };
  return py::make_tuple(queries.itemsize() == 4
                            ? run(float(), tensorflow::DT_FLOAT)
                            : run(double(), tensorflow::DT_DOUBLE),
                        best);
}

}  // namespace ckpt
