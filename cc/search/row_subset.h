#ifndef CC_SEARCH_ROW_SUBSET_H_
#define CC_SEARCH_ROW_SUBSET_H_

#include <functional>
#include <vector>

#include "absl/types/span.h"
#include "cc/base/shape.h"
#include "cc/base/status.h"

namespace ckpt {

// The one place that knows which rows a search may return. In every list that
// it is given, numbers that are no rows are ignored. Thread-safe once it is set
// up.
class RowSubset {
 public:
  // All of so many rows.
  explicit RowSubset(int64_t rows) : rows_(rows), size_(rows) {}
  // Only those that a table `holds`, which are about `held`.
  RowSubset(int64_t rows, int64_t held, std::function<bool(int64_t)> holds)
      : rows_(rows), size_(held), holds_(std::move(holds)) {}

  // Only those from `begin` to before `end`.
  static RowSubset Range(int64_t rows, int64_t begin, int64_t end) {
    RowSubset range(rows, end - begin,
                    [=](int64_t row) { return begin <= row && row < end; });
    range.begin_ = begin, range.end_ = end;
    return range;
  }

  // At most one of these two may be called.
  void Allow(absl::Span<const int64_t> rows);
  Status AllowWhere(absl::Span<const uint8_t> booleans);

  // Query i may not have the rows from splits[i] to before splits[i + 1]. A
  // single list serves all queries.
  Status Exclude(absl::Span<const int64_t> rows,
                 absl::Span<const int64_t> splits);
  // The same for lists along the last axis of an array of this shape. For
  // `several` queries, a vector is refused: it could mean one row for each.
  Status ExcludePadded(absl::Span<const int64_t> rows, const Dims& shape,
                       bool several);
  Status CheckListsFit(int64_t queries) const;

  // Takes a value for each row, or for each that is held, and gives one for
  // each row, perhaps in `spread`. Errors call the values `name`.
  template <typename T>
  StatusOr<const T*> OneForEachRow(absl::Span<const T> values, const char* name,
                                   std::vector<T>& spread) const;

  int64_t rows() const { return rows_; }
  // No row outside this range is allowed.
  int64_t begin() const { return begin_; }
  int64_t end() const { return end_; }
  // As Exclude took them.
  const std::vector<int64_t>& excluded() const { return excluded_; }
  const std::vector<int64_t>& splits() const { return splits_; }
  // How many are allowed, before any exclusion.
  int64_t size() const { return size_; }
  // Whether any of the three filters was set.
  bool is_filtered() const { return chosen_ != kAll || !splits_.empty(); }

  bool Allows(int64_t row) const;
  bool Has(int64_t query, int64_t row) const;
  // The first allowed row from this one on, or rows().
  int64_t Next(int64_t row) const;

 private:
  const int64_t rows_;
  int64_t size_, begin_ = 0, end_ = rows_;
  std::function<bool(int64_t)> holds_;
  enum { kAll, kListed, kMarked } chosen_ = kAll;
  // Ascends.
  std::vector<int64_t> listed_;
  std::vector<uint64_t> marks_;
  // Each query's part ascends.
  std::vector<int64_t> excluded_, splits_;
};

template <typename T>
StatusOr<const T*> RowSubset::OneForEachRow(absl::Span<const T> values,
                                            const char* name,
                                            std::vector<T>& spread) const {
  if (static_cast<int64_t>(values.size()) == rows_) return values.data();
  size_t held = holds_ ? 0 : rows_;
  spread.resize(holds_ ? rows_ : 0);
  for (int64_t row = 0; holds_ && row < rows_; ++row) {
    if (holds_(row) && held++ < values.size()) spread[row] = values[held - 1];
  }
  if (held == values.size()) return spread.data();
  return InvalidArgument(name, " needs one value for each of the ", held,
                         " rows, but has ", values.size());
}

}  // namespace ckpt

#endif  // CC_SEARCH_ROW_SUBSET_H_
