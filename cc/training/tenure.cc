#include "cc/training/tenure.h"

#include "absl/algorithm/container.h"

namespace ckpt {

std::vector<bool> Sightings::Count(absl::Span<const uint64_t> codes,
                                   int64_t enough, int64_t room) {
  for (const uint64_t code : codes) {
    int64_t& count = recent_[code];
    if (count == 0) {
      if (const auto earlier = older_.extract(code)) count = earlier.mapped();
    }
    ++count;
  }
  std::vector<bool> reached;
  for (const uint64_t code : codes) reached.push_back(recent_[code] >= enough);
  for (size_t i = 0; i < codes.size(); ++i) {
    if (reached[i]) recent_.erase(codes[i]);
  }
  if (static_cast<int64_t>(recent_.size()) >= room)
    older_ = std::exchange(recent_, {});
  return reached;
}

std::vector<int64_t> Sightings::Numbers() const {
  std::vector<std::pair<int64_t, int64_t>> pairs(recent_.begin(),
                                                 recent_.end());
  for (const auto& [code, count] : older_) pairs.emplace_back(code, -count);
  absl::c_sort(pairs);
  std::vector<int64_t> numbers;
  for (const auto& [code, count] : pairs)
    numbers.push_back(code), numbers.push_back(count);
  return numbers;
}

void Sightings::Add(absl::Span<const int64_t> numbers) {
  for (size_t i = 1; i < numbers.size(); i += 2)
    (numbers[i] > 0 ? recent_ : older_)[numbers[i - 1]] =
        std::abs(std::clamp<int64_t>(numbers[i], -INT32_MAX, INT32_MAX));
}

void KeysByTime::Add(int64_t time, const Keys& keys, int64_t i) {
  by_time_.try_emplace(by_time_.end(), time)->second.Add(keys, i);
  ++size_;
  if (time == sorted_) sorted_ = -1;
}

KeptKeys KeysByTime::Take(int64_t count) {
  auto& [time, keys] = *by_time_.begin();
  if (count < keys.size() && std::exchange(sorted_, time) != time)
    keys.SortDescending();
  KeptKeys taken = keys.TakeLast(count);
  size_ -= taken.size();
  if (keys.size() == 0) DropEarliest();
  return taken;
}

void KeysByTime::DropEarliest() {
  size_ -= by_time_.begin()->second.size();
  by_time_.erase(by_time_.begin());
}

}  // namespace ckpt
