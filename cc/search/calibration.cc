#include "cc/search/calibration.h"

#include <algorithm>

namespace ckpt {
namespace {

std::optional<Calibration::Plan> PlanAmong(const Calibration::Point* points,
                                           float recall) {
  int level = 0;
  while (level < Calibration::kLevels && !(points[level].recall >= recall))
    ++level;
  if (level == Calibration::kLevels) return std::nullopt;
  const Calibration::Point &above = points[level],
                           &below = points[std::max(level - 1, 0)];
  const float spare = (above.recall - recall) / (above.recall - below.recall);
  return Calibration::Plan{
      Calibration::EffortAt(level - (spare > 0 && spare < 1 ? spare : 0)),
      above.codes_scanned, above.rows_read};
}

}  // namespace

std::optional<Calibration::Plan> Calibration::For(int64_t k,
                                                  float recall) const {
  int upper = 0;
  while (upper < kCounts - 1 && kKs[upper] < k) ++upper;
  const int lower = kKs[upper] > k && upper > 0 ? upper - 1 : upper;
  auto plan = PlanAmong(points[upper], recall);
  const auto other = PlanAmong(points[lower], recall);
  if (!plan || !other) return std::nullopt;
  plan->effort = std::max(plan->effort, other->effort);
  const float beyond = std::max<float>(k, kKs[upper]) / kKs[upper];
  plan->codes_scanned *= std::sqrt(beyond), plan->rows_read *= beyond;
  return plan;
}

void Calibration::AllowFor(const Calibration& other) {
  for (int count = 0; count < kCounts; ++count) {
    for (int level = 0; level < kLevels; ++level) {
      float& own = points[count][level].recall;
      own = std::min(own, other.points[count][level].recall);
    }
  }
}

}  // namespace ckpt
