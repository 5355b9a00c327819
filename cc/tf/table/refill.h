// Tells a harmless second fill of a table from one with other data.
#ifndef CC_TF_TABLE_REFILL_H_
#define CC_TF_TABLE_REFILL_H_

#include <memory>
#include <mutex>
#include <optional>

#include "cc/table/table.h"
#include "cc/tf/common/kernel.h"
#include "tensorflow/core/framework/lookup_interface.h"

namespace ckpt {

// What a fill reads, as far as can be told without reading it.
struct Origin {
  // The op's attributes and its plain inputs.
  uint64_t arguments;
  // The stamps of its files. Absent where they are gone.
  std::optional<uint64_t> files;
};

Origin OriginOf(OpKernelContext* ctx, std::optional<uint64_t> files);

// The fills of one table, ours or stock's. Its mutex makes them take turns.
struct FillHistory {
  static std::shared_ptr<FillHistory> Of(
      tensorflow::lookup::LookupInterface& table);

  bool Has(const std::optional<Origin>& origin) const;

  std::mutex mutex;
  // The latest origin known to give the table's contents.
  std::optional<Origin> origin;
  // Whether stock's table has taken in some entries, and cannot drop them.
  bool started = false;
};

// FailedPrecondition unless `filled` has exactly the entries of `table`.
Status CheckSameEntries(OpKernelContext* ctx,
                        tensorflow::lookup::LookupInterface& filled,
                        const Table& table);

}  // namespace ckpt

#endif  // CC_TF_TABLE_REFILL_H_
