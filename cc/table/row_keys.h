#ifndef CC_TABLE_ROW_KEYS_H_
#define CC_TABLE_ROW_KEYS_H_

#include "cc/base/dtypes.h"
#include "cc/base/workers.h"

namespace ckpt {

// The keys by which a caller knows numbered rows, in both directions. Keys are
// arrays of elements, as in a tensor. Thread-safe.
class RowKeys {
 public:
  virtual ~RowKeys() = default;

  virtual DataType key_dtype() const = 0;
  // How many rows have a key, and whether this one does.
  virtual int64_t size() const = 0;
  virtual bool Holds(int64_t row) const = 0;

  // Sets rows[i] to the row of keys[i], or to kNoRow.
  virtual Status RowsOf(const void* keys, int64_t count, int64_t* rows,
                        const Workers& workers) const = 0;
  // Copies the key of each row. That of kNoRow stays as it is.
  virtual Status KeysOf(absl::Span<const int64_t> rows, void* keys,
                        const Workers& workers) const = 0;
};

}  // namespace ckpt

#endif  // CC_TABLE_ROW_KEYS_H_
