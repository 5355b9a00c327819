#ifndef CC_SEARCH_CALIBRATION_H_
#define CC_SEARCH_CALIBRATION_H_

#include <cmath>
#include <cstdint>
#include <optional>

namespace ckpt {

// What an index's build measured of searches at each k and effort. Users store
// this, as float32 [kCounts, kLevels, 3].
struct Calibration {
  static constexpr int kCounts = 5, kLevels = 25;
  static constexpr int64_t kKs[kCounts] = {1, 3, 10, 32, 100};
  static float EffortAt(float level) { return 1.25f * std::exp2(level / 3); }

  // Means over the queries. The recall is two standard errors below its own.
  struct Point {
    float recall, codes_scanned, rows_read;
  };
  struct Plan {
    float effort, codes_scanned, rows_read;
  };

  // The least that reaches the recall, if anything does.
  std::optional<Plan> For(int64_t k, float recall) const;
  // Takes the other's recall wherever that is lower.
  void AllowFor(const Calibration& other);

  Point points[kCounts][kLevels] = {};
};

}  // namespace ckpt

#endif  // CC_SEARCH_CALIBRATION_H_
