#ifndef CC_READ_ROW_SET_H_
#define CC_READ_ROW_SET_H_

#include <algorithm>
#include <cstdint>
#include <vector>

namespace ckpt {

// Row numbers, with a row's place among them or among the others. That takes
// constant time, unless they are very sparse. Immutable.
class RowSet {
 public:
  RowSet() = default;
  explicit RowSet(std::vector<int64_t> ascending);

  const std::vector<int64_t>& rows() const { return rows_; }
  int64_t size() const { return rows_.size(); }

  struct Place {
    // How many of the rows are lower.
    int64_t below;
    bool is_held;
  };
  // `row` is not negative.
  Place Find(int64_t row) const {
    if (words_.empty()) {
      const auto next = std::lower_bound(rows_.begin(), rows_.end(), row);
      return {next - rows_.begin(), next != rows_.end() && *next == row};
    }
    const Word& word = words_[std::min<size_t>(row >> 6, words_.size() - 1)];
    const uint64_t bit = uint64_t{1} << (row & 63);
    return {word.below + int64_t(BitsUpToEachByte(word.bits & (bit - 1)) >> 56),
            (word.bits & bit) != 0};
  }

  // The row that is number `n` among those that it lacks.
  int64_t NthOther(int64_t n) const;

 private:
  // For 64 rows. The last word has none.
  struct Word {
    uint64_t bits;
    int64_t below;
  };

  // The build may not assume an instruction that counts bits.
  static uint64_t BitsUpToEachByte(uint64_t bits) {
    bits -= bits >> 1 & 0x5555555555555555;
    bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
    return ((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101;
  }
  int64_t OthersBefore(int64_t word) const {
    return 64 * word - words_[word].below;
  }

  std::vector<int64_t> rows_;
  std::vector<Word> words_;
  // The word of every 64th other row.
  std::vector<int64_t> landmarks_;
};

}  // namespace ckpt

#endif  // CC_READ_ROW_SET_H_
