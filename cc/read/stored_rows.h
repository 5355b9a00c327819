#ifndef CC_READ_STORED_ROWS_H_
#define CC_READ_STORED_ROWS_H_

#include <memory>

#include "cc/read/row_source.h"

namespace ckpt {

// Derived rows that may lie unchanged in other tensors.
class RowsInPlace : public DerivedRows {
 public:
  // As RowSource::Map.
  virtual std::optional<RowMap> Map(size_t count) const = 0;
};

// CheckHasRows, except that a tensor may lack slices that `ids` do not need.
Status CheckRowsStored(const Entry& entry, absl::Span<const int64_t> ids);

// The rows of a stored tensor, mapped, on disk or remote. Errors name it.
class StoredRows : public RowSource {
 public:
  // `entry` has passed either check, and outlives this object or belongs to
  // `owner`.
  explicit StoredRows(const Entry& entry,
                      std::shared_ptr<const void> owner = nullptr)
      : RowSource(entry.dtype, entry.shape[0],
                  absl::MakeConstSpan(entry.shape).subspan(1)),
        entry_(entry),
        owner_(std::move(owner)) {}

  // InvalidArgument for the first id that is not a row.
  Status CheckIds(absl::Span<const int64_t> ids) const;

  // Starts loading these rows into the page cache.
  Status Prefetch(absl::Span<const int64_t> ids) const;

  std::optional<RowMap> Map(size_t count) const override;
  Status ReadRows(int64_t begin, int64_t end, void* out,
                  const Workers& workers) const override {
    return ReadSelection(entry_, SelectRows(entry_, begin, end), out, workers);
  }
  Status Scan(const Workers& workers, ChunkVisitor visit) const override {
    return ckpt::Scan(entry_, workers, visit);
  }
  const Entry* stored() const override { return &entry_; }

 private:
  Status Copy(absl::Span<const int64_t> ids, void* out,
              const Workers& workers) const override;

  const Entry& entry_;
  const std::shared_ptr<const void> owner_;
};

}  // namespace ckpt

#endif  // CC_READ_STORED_ROWS_H_
