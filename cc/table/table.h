#ifndef CC_TABLE_TABLE_H_
#define CC_TABLE_TABLE_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "cc/base/fork_safe.h"
#include "cc/read/tensor_stream.h"
#include "cc/table/key_index.h"
#include "cc/table/memory_rows.h"
#include "cc/table/row_keys.h"

namespace ckpt {

// What a source hands over: a key and a value for each row.
struct TableRows {
  Column keys;
  std::unique_ptr<RowSource> values;
  // For messages: where the rows came from, what one is called ("line"), and
  // the number that users know a row by.
  std::string source;
  std::string unit;
  std::function<int64_t(int64_t row)> number = [](int64_t row) { return row; };
  // Stands for `keys` where the source has an index already.
  std::optional<KeyIndex> index;
  // As in PackOptions, where a packed table has one.
  std::optional<std::string> oov_token;
};

// One element of a key type, for a message.
std::string KeyText(DataType dtype, const void* key);

// Swaps the keys with the values, which are int64 scalars.
Status InvertRows(TableRows& rows, const Workers& workers);

// What a key does that comes again with another value.
enum class OnDuplicate { kError, kFirst, kLast };

// From "error", "first" or "last".
inline OnDuplicate OnDuplicateNamed(std::string_view name) {
  return name == "first"  ? OnDuplicate::kFirst
         : name == "last" ? OnDuplicate::kLast
                          : OnDuplicate::kError;
}

// An immutable map from keys to values. Thread-safe, without a lock.
class Table final : public RowKeys {
 public:
  // With a `spill_directory`, the index takes little memory, and has a fixed
  // seed.
  static StatusOr<std::unique_ptr<const Table>> Build(
      TableRows rows, const Column& ignored_keys, OnDuplicate on_duplicate,
      const Workers& workers, const std::string& spill_directory = "");

  int64_t size() const override { return index_.size(); }
  bool Holds(int64_t row) const override { return index_.Holds(row); }
  // Counts repeated and ignored keys too.
  int64_t source_rows() const { return index_.rows(); }
  DataType key_dtype() const override { return index_.keys().dtype; }
  const RowSource& values() const { return *values_; }
  const KeyIndex& index() const { return index_; }
  const std::optional<std::string>& oov_token() const { return oov_token_; }
  // Of all but vectors that stay on disk.
  int64_t memory_bytes() const {
    return index_.bytes() + (has_vectors_on_disk() || !values_->stored()
                                 ? values_->memory_bytes()
                                 : ApproximateBytes(*values_->stored()));
  }
  bool has_vectors_on_disk() const {
    return values_->stored() != nullptr && !values_->row_shape().empty();
  }

  // Looks up an array of keys. A miss takes its place in `fallback`, which is
  // repeated to the size of `out`: one element, one value, or all of them.
  Status Find(const void* keys, int64_t count, const void* fallback,
              int64_t fallback_size, void* out, const Workers& workers,
              std::atomic<int64_t>* misses = nullptr) const;

  Status RowsOf(const void* keys, int64_t count, int64_t* rows,
                const Workers& workers) const override;
  Status KeysOf(absl::Span<const int64_t> rows, void* keys,
                const Workers& workers) const override;

  // For int64 scalars: each value with the row that holds it, in ascending
  // order. The first call makes them.
  using ValueRows = std::vector<std::pair<int64_t, int64_t>>;
  StatusOr<const ValueRows*> RowsByValue(const Workers& workers) const;

  // Copies the next `count` entries, in the source's order. `cursor` starts at
  // 0.
  Status Export(int64_t& cursor, int64_t count, void* keys, void* values,
                const Workers& workers) const;

 private:
  explicit Table(TableRows& rows)
      : index_(*std::move(rows.index)),
        values_(std::move(rows.values)),
        oov_token_(rows.oov_token) {}

  Status FindInIndex(const void* keys, int64_t count, const void* fallback,
                     int64_t fallback_size, void* out, const Workers& workers,
                     std::atomic<int64_t>* misses) const;
  Status CheckDuplicatesAgree(const TableRows& rows,
                              const Workers& workers) const;
  const KeyIndex index_;
  const std::unique_ptr<RowSource> values_;
  const std::optional<std::string> oov_token_;
  Lazy<ValueRows> rows_by_value_;
};

}  // namespace ckpt

#endif  // CC_TABLE_TABLE_H_
