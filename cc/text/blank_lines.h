#ifndef CC_TEXT_BLANK_LINES_H_
#define CC_TEXT_BLANK_LINES_H_

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

namespace ckpt {

// Blank lines make no rows, so they alone tell a row from its line.
class BlankLines {
 public:
  void Add(int64_t next_row, int64_t count = 1) {
    const int64_t total = Before(next_row) + count;
    if (runs_.empty() || runs_.back().first != next_row)
      runs_.emplace_back(next_row, 0);
    runs_.back().second = total;
  }

  void Append(const BlankLines& later, int64_t first_row) {
    int64_t before = 0;
    for (const auto& [row, total] : later.runs_)
      Add(first_row + row, total - std::exchange(before, total));
  }

  int64_t Before(int64_t row) const {
    const auto after =
        std::partition_point(runs_.begin(), runs_.end(),
                             [&](const auto& run) { return run.first <= row; });
    return after == runs_.begin() ? 0 : std::prev(after)->second;
  }

  // The row that follows the first blank line.
  int64_t first_row() const {
    return runs_.empty() ? INT64_MAX : runs_[0].first;
  }

 private:
  // A row, and the number of blank lines anywhere before it.
  std::vector<std::pair<int64_t, int64_t>> runs_;
};

}  // namespace ckpt

#endif  // CC_TEXT_BLANK_LINES_H_
