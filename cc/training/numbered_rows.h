#ifndef CC_TRAINING_NUMBERED_ROWS_H_
#define CC_TRAINING_NUMBERED_ROWS_H_

#include "cc/base/fork_safe.h"
#include "cc/table/row_keys.h"
#include "cc/training/mutable_rows.h"

namespace ckpt {

// The values of a table that takes any key, as a matrix: the rows of its base,
// and then those that were added. The keys are those of one instant, and the
// values are current.
class NumberedRows : public RowSource, public RowKeys {
 public:
  // `table` outlives this object. Of its base, it holds only that `shard`.
  NumberedRows(const MutableRows& table, MutableRows::Changes changes,
               Shard shard);

  std::shared_ptr<const Overlay> overlay() const override {
    return changes_.overlay();
  }

  DataType key_dtype() const override { return table_.options().key_dtype; }
  // For one of several shards, this is an estimate.
  int64_t size() const override;
  bool Holds(int64_t row) const override;
  std::vector<int64_t> HeldRows(int64_t begin, int64_t end) const;
  Status RowsOf(const void* keys, int64_t count, int64_t* rows,
                const Workers& workers) const override;
  Status KeysOf(absl::Span<const int64_t> rows, void* keys,
                const Workers& workers) const override;

 private:
  Status Copy(absl::Span<const int64_t> ids, void* out,
              const Workers& workers) const override;

  const MutableRows& table_;
  const MutableRows::Changes changes_;
  const Shard shard_;
  // May be null.
  const BaseRows* const base_;
  const int64_t base_rows_;
  Lazy<KeyIndex> added_index_;
};

}  // namespace ckpt

#endif  // CC_TRAINING_NUMBERED_ROWS_H_
