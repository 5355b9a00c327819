#ifndef PYTHON_TFCKPT_SERVING_H_
#define PYTHON_TFCKPT_SERVING_H_

#include <optional>
#include <string>
#include <tuple>

#include "cc/checkpoint/checkpoint.h"
#include "python/tfckpt/interpreter.h"

namespace ckpt {

using Int64Array = py::array_t<int64_t, py::array::c_style>;

// `ids` is flat, and `dtype` is the result's. `weights` is a flat array of
// float32 or float64. Without `splits`, there are `bags` of one size.
py::array PoolEntry(const Entry& entry, const Int64Array& ids,
                    std::optional<Int64Array> splits, int64_t bags,
                    const std::optional<py::array>& weights,
                    const std::string& combiner, const std::string& dtype);

// The rows to exclude and their splits, the allowed rows as int64 or booleans,
// and a bias of the queries' type. All are contiguous.
using Filters = std::tuple<std::optional<Int64Array>, std::optional<Int64Array>,
                           std::optional<py::array>, std::optional<py::array>>;

// Scores and rows, for a contiguous array of float32 or float64.
py::tuple SearchEntry(const Entry& entry, const py::array& queries, int64_t k,
                      const std::string& metric, const Filters& filters,
                      float recall);

}  // namespace ckpt

#endif  // PYTHON_TFCKPT_SERVING_H_
