// When keys join a table, and when they leave it.
#ifndef CC_TRAINING_TENURE_H_
#define CC_TRAINING_TENURE_H_

#include <map>

#include "absl/container/flat_hash_map.h"
#include "cc/training/touched_rows.h"

namespace ckpt {

struct Tenure {
  bool evicts() const { return max_idle_steps >= 0 || capacity >= 0; }

  int64_t min_count = 1;
  // Each is -1 where there is no limit.
  int64_t max_idle_steps = -1, capacity = -1;
};

// In a table that evicts, the column of the step of each row's last update.
// Users store it. One float could not count far enough.
inline constexpr int kAges = 1 << 30;
struct Age {
  static Age At(int64_t step) {
    return {float(step >> 20), float(step & 0xfffff)};
  }
  int64_t step() const {
    // A stored one may be anything.
    return high >= 0 && high < 0x1p24 && low >= 0 && low < 0x1p20
               ? int64_t(high) << 20 | int64_t(low)
               : 0;
  }

  float high, low;
};

// How often keys were seen that have not joined. No count is ever too high, and
// those of the keys that were seen longest ago are forgotten.
class Sightings {
 public:
  // Counts all, and says of each whether its key has reached `enough`, which
  // ends that count. It goes on to hold about twice `room` keys at most.
  std::vector<bool> Count(absl::Span<const uint64_t> codes, int64_t enough,
                          int64_t room);

  // Users store these: each key's code, and then its count, which is negative
  // for one that is next to be forgotten.
  std::vector<int64_t> Numbers() const;
  void Add(absl::Span<const int64_t> numbers);

  int64_t bytes() const {
    return 17 * (recent_.capacity() + older_.capacity());
  }

 private:
  absl::flat_hash_map<uint64_t, int64_t> recent_, older_;
};

// Keys by a time, which is a step or an epoch.
class KeysByTime {
 public:
  int64_t size() const { return size_; }
  const std::map<int64_t, KeptKeys>& all() const { return by_time_; }
  int64_t earliest() const { return by_time_.begin()->first; }

  void Add(int64_t time, const Keys& keys, int64_t i);
  // Up to so many of the earliest time, and of those the ones of lowest code.
  KeptKeys Take(int64_t count);
  void DropEarliest();

 private:
  std::map<int64_t, KeptKeys> by_time_;
  int64_t size_ = 0;
  // A time whose keys are in order.
  int64_t sorted_ = -1;
};

}  // namespace ckpt

#endif  // CC_TRAINING_TENURE_H_
