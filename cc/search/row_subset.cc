#include "cc/search/row_subset.h"

#include "absl/algorithm/container.h"
#include "absl/numeric/bits.h"
#include "cc/base/fields.h"
#include "cc/embedding/pool.h"

namespace ckpt {
namespace {

// Bit i says whether byte i of eight is not zero.
uint64_t NonzeroBytes(const uint8_t* bytes) {
  constexpr uint64_t kLow = 0x7f7f7f7f7f7f7f7f;
  const auto word = Load<uint64_t>(reinterpret_cast<const char*>(bytes));
  return ((((word & kLow) + kLow) | word) & ~kLow) * 0x0002040810204081 >> 56;
}

}  // namespace

void RowSubset::Allow(absl::Span<const int64_t> rows) {
  // Clearing a bit for every row must cost less than sorting the list would.
  chosen_ =
      static_cast<int64_t>(rows.size()) < rows_ / 1024 ? kListed : kMarked;
  marks_.resize(chosen_ == kMarked ? rows_ / 64 + 1 : 0);
  size_ = 0;
  for (const int64_t row : rows) {
    if (!IsRow(row, rows_) || (holds_ && !holds_(row))) continue;
    if (chosen_ == kListed) {
      listed_.push_back(row);
    } else {
      size_ += !Allows(row);
      marks_[row / 64] |= uint64_t{1} << (row % 64);
    }
  }
  absl::c_sort(listed_);
  listed_.erase(std::unique(listed_.begin(), listed_.end()), listed_.end());
  size_ += listed_.size();
}

Status RowSubset::AllowWhere(absl::Span<const uint8_t> booleans) {
  std::vector<uint8_t> spread;
  TF_ASSIGN_OR_RETURN(const uint8_t* const allowed,
                      OneForEachRow(booleans, "a boolean `allow`", spread));
  chosen_ = kMarked;
  marks_.resize(rows_ / 64 + 1);
  int64_t row = 0;
  for (; !holds_ && row + 8 <= rows_; row += 8)
    marks_[row / 64] |= NonzeroBytes(allowed + row) << (row % 64);
  for (; row < rows_; ++row) {
    if (allowed[row] && (!holds_ || holds_(row)))
      marks_[row / 64] |= uint64_t{1} << (row % 64);
  }
  size_ = 0;
  for (const uint64_t word : marks_) size_ += absl::popcount(word);
  return OkStatus();
}

Status RowSubset::Exclude(absl::Span<const int64_t> rows,
                          absl::Span<const int64_t> splits) {
  excluded_.assign(rows.begin(), rows.end());
  splits_.assign(splits.begin(), splits.end());
  TF_RETURN_IF_ERROR(CheckSplits(splits_, rows.size()));
  for (size_t i = 1; i < splits_.size(); ++i)
    std::sort(excluded_.begin() + splits_[i - 1],
              excluded_.begin() + splits_[i]);
  return OkStatus();
}

Status RowSubset::ExcludePadded(absl::Span<const int64_t> rows,
                                const Dims& shape, bool several) {
  if (shape.size() < 1u + several && !rows.empty())
    return InvalidArgument(
        "`exclude` needs a list for each query, but has shape ",
        ShapeText(shape),
        ". Pass ids[:, None] for one id each, or [ids] for the same list");
  if (rows.empty()) return Exclude({}, {0, 0});
  return Exclude(rows, EvenSplits(rows.size() / shape.back(), shape.back()));
}

Status RowSubset::CheckListsFit(int64_t queries) const {
  const int64_t lists = static_cast<int64_t>(splits_.size()) - 1;
  if (splits_.empty() || lists == 1 || lists == queries) return OkStatus();
  return InvalidArgument("`exclude` has ", lists, " lists, but there are ",
                         queries, " queries");
}

bool RowSubset::Allows(int64_t row) const {
  if (chosen_ == kMarked) return marks_[row / 64] >> (row % 64) & 1;
  if (chosen_ == kListed) return absl::c_binary_search(listed_, row);
  return !holds_ || holds_(row);
}

bool RowSubset::Has(int64_t query, int64_t row) const {
  if (splits_.size() == 2) query = 0;
  return Allows(row) &&
         (excluded_.empty() ||
          !std::binary_search(excluded_.begin() + splits_[query],
                              excluded_.begin() + splits_[query + 1], row));
}

int64_t RowSubset::Next(int64_t row) const {
  row = std::max(row, begin_);
  if (chosen_ == kListed) {
    const auto next = absl::c_lower_bound(listed_, row);
    return next == listed_.end() ? rows_ : *next;
  }
  for (; chosen_ == kMarked && row < end_; row = (row | 63) + 1) {
    if (const uint64_t rest = marks_[row / 64] >> (row % 64))
      return row + absl::countr_zero(rest);
  }
  while (row < end_ && !Allows(row)) ++row;
  return row < end_ ? row : rows_;
}

}  // namespace ckpt
