#ifndef CC_EMBEDDING_SIMD_SCREEN_H_
#define CC_EMBEDDING_SIMD_SCREEN_H_

#include <cstdint>
#include <optional>
#include <vector>

namespace ckpt {

// Rules rows out of a search by a product of 8-bit integers, which takes a
// quarter of the work of one of floats. It adds all that rounding could have
// lost, so it keeps every row whose float score reaches a floor. Thread-safe.
class Screen {
 public:
  // How many queries are tried at once.
  static constexpr int kPanel = 64;

  // A row is about its step times its codes, which are stored plus 128.
  struct RoundedRows {
    std::vector<uint8_t> codes;
    std::vector<float> steps, squares;
    int count;
    // Of the float rows. What follows is prefetched.
    const char* end;
  };

  // For dot products or distances, as in Scoring. There is none if the CPU
  // lacks the instructions, or if these queries would gain nothing.
  static std::optional<Screen> For(const float* queries, int64_t count,
                                   int64_t width, bool distance);

  void Round(const char* float_rows, int count, RoundedRows& out) const;

  // Lists the rows that may reach a floor of the panel that starts at
  // `first_query`, and returns their number. `floors` are that panel's, and the
  // spare ones are NaN.
  int Keep(const RoundedRows& rows, int64_t first_query, const float* floors,
           int32_t* kept) const;

 private:
  Screen(int64_t count, int64_t width, bool distance);
  // False if the query is too large to round.
  bool SetQuery(int64_t number, const float* query);

  int64_t width_;
  bool distance_;
  // Each panel is [width / 4, kPanel, 4].
  std::vector<int8_t> codes_;
  std::vector<float> steps_, squares_;
  // What a product of codes starts from: the most that rounding can take from
  // it, less what the rows' 128 adds.
  std::vector<int32_t> starts_;
};

}  // namespace ckpt

#endif  // CC_EMBEDDING_SIMD_SCREEN_H_
