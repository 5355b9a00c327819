#include "cc/read/row_set.h"

#include <array>

#include "cc/read/row_map.h"

namespace ckpt {
namespace {

constexpr auto kNthBitOfByte = [] {
  std::array<std::array<uint8_t, 8>, 256> places{};
  for (int byte = 0; byte < 256; ++byte) {
    for (int bit = 0, n = 0; bit < 8; ++bit) {
      if (byte >> bit & 1) places[byte][n++] = bit;
    }
  }
  return places;
}();

}  // namespace

RowSet::RowSet(std::vector<int64_t> ascending) : rows_(std::move(ascending)) {
  if (rows_.empty() || rows_.back() / 64 > 8 * size()) return;
  words_.resize(rows_.back() / 64 + 2);
  for (const int64_t row : rows_)
    words_[row >> 6].bits |= uint64_t{1} << (row & 63);
  for (size_t word = 1; word < words_.size(); ++word) {
    const Word& before = words_[word - 1];
    words_[word].below = before.below + (BitsUpToEachByte(before.bits) >> 56);
    if (OthersBefore(word) > 64 * static_cast<int64_t>(landmarks_.size()))
      landmarks_.push_back(word - 1);
  }
}

int64_t RowSet::NthOther(int64_t n) const {
  if (words_.empty()) return RowAmongKept(rows_, n);
  if (n >= OthersBefore(words_.size() - 1)) return n + size();
  int64_t word = landmarks_[n >> 6];
  word += OthersBefore(word + 1) <= n;
  while (OthersBefore(word + 1) <= n) ++word;
  constexpr uint64_t kOnes = 0x0101010101010101;
  const uint64_t left = n - OthersBefore(word), others = ~words_[word].bits,
                 sums = BitsUpToEachByte(others),
                 passed = ((left * kOnes | kOnes << 7) - sums) >> 7 & kOnes,
                 shift = (passed * kOnes >> 56) * 8;
  return 64 * word + shift +
         kNthBitOfByte[others >> shift & 255]
                      [left - (sums << 8 >> shift & 255)];
}

}  // namespace ckpt
