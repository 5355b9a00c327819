#include "cc/tf/table/refill.h"

#include <algorithm>
#include <map>

#include "absl/hash/hash.h"
#include "cc/tf/table/table_resource.h"
#include "tensorflow/core/framework/attr_value_util.h"

namespace ckpt {
namespace {

using tensorflow::lookup::LookupInterface;

bool SameElements(const Tensor& a, const Tensor& b) {
  return a.dtype() == tensorflow::DT_STRING
             ? Flat<tstring>(a) == Flat<tstring>(b)
             : a.tensor_data() == b.tensor_data();
}

// Zero, or with `other` a value that is not.
Tensor Marker(DataType dtype, bool other) {
  if (dtype == tensorflow::DT_STRING) return Tensor(tstring(other ? "?" : ""));
  Tensor marker(dtype, TensorShape());
  std::memset(marker.data(), other, ElementSize(dtype));
  return marker;
}

}  // namespace

Origin OriginOf(OpKernelContext* ctx, std::optional<uint64_t> files) {
  uint64_t hash = 0;
  // A sum, since the attributes come in any order.
  for (const auto& [name, value] : ctx->op_kernel().def().attr()) {
    if (name[0] != '_')
      hash += absl::HashOf(name, tensorflow::AttrValueHash(value));
  }
  for (int input = 0; input < ctx->num_inputs(); ++input) {
    const Tensor& tensor = ctx->input(input);
    if (tensor.dtype() == tensorflow::DT_STRING) {
      for (const std::string_view text : Flat<tstring>(tensor))
        hash = absl::HashOf(hash, input, text);
    } else if (tensor.dtype() != tensorflow::DT_RESOURCE) {
      hash = absl::HashOf(hash, input, tensor.tensor_data());
    }
  }
  return {hash, files};
}

std::shared_ptr<FillHistory> FillHistory::Of(LookupInterface& table) {
  struct Known {
    tensorflow::core::WeakPtr<LookupInterface> table{nullptr};
    std::shared_ptr<FillHistory> history;
  };
  static std::mutex mutex;
  static auto& known = *new std::map<const LookupInterface*, Known>;
  static size_t next_sweep = 64;
  std::lock_guard lock(mutex);
  if (known.size() >= next_sweep) {
    for (auto at = known.begin(); at != known.end();)
      at = at->second.table.GetNewRef() ? std::next(at) : known.erase(at);
    next_sweep = 2 * known.size() + 64;
  }
  // An earlier table may have had this address.
  Known& found = known[&table];
  if (!found.table.GetNewRef())
    found = {tensorflow::core::WeakPtr<LookupInterface>(&table),
             std::make_shared<FillHistory>()};
  return found.history;
}

bool FillHistory::Has(const std::optional<Origin>& other) const {
  return origin && other && origin->arguments == other->arguments &&
         (!other->files || origin->files == other->files);
}

Status CheckSameEntries(OpKernelContext* ctx, LookupInterface& filled,
                        const Table& table) {
  const Status other_data = FailedPrecondition(
      "the table is already initialized with other data. A table is filled "
      "once, so make a new one for each source");
  if (static_cast<int64_t>(filled.size()) != table.size()) return other_data;
  if (table.size() > 0 &&
      DimsOf(filled.value_shape()) != table.values().row_shape())
    return other_data;
  const Workers workers = WorkersOf(ctx);
  int64_t cursor = 0;
  return Workers().ForRanges(
      table.size(), kChunkBytes / (table.values().row_bytes() + 64),
      [&](int64_t begin, int64_t end) -> Status {
        TF_RETURN_IF_ERROR(workers.CheckStop());
        TF_ASSIGN_OR_RETURN(const auto entries,
                            ExportTensors(table, cursor, end - begin, workers));
        const auto& [keys, values] = entries;
        TF_ASSIGN_OR_RETURN(
            Tensor found,
            AllocateTensor(values.dtype(), DimsOf(values.shape())));
        // A missing key cannot pass for its value under both defaults.
        for (const bool other : {false, true}) {
          TF_RETURN_IF_ERROR(
              filled.Find(ctx, keys, &found, Marker(values.dtype(), other)));
          if (!SameElements(found, values)) return other_data;
        }
        return OkStatus();
      });
}

}  // namespace ckpt
