#include "cc/training/idle_steps.h"

#include <algorithm>

namespace ckpt {
namespace {

// After how many steps all later powers of `ratio` sum to less than
// `negligible`.
int64_t FadesAfter(double ratio, double negligible) {
  if (!(ratio < 1)) return INT64_MAX / 2;
  return ratio <= 0
             ? 0
             : std::ceil(std::log(negligible * (1 - ratio)) / std::log(ratio));
}

}  // namespace

IdleSteps::IdleSteps(const Optimizer& optimizer, int64_t start)
    : optimizer_(optimizer), start_(start) {
  const double first = 1.0 - optimizer.first_decay,
               second = 1.0 - optimizer.second_decay;
  if (optimizer.is_adam()) {
    drive_ = 0, squares_ = optimizer.rule == UpdateRule::kAdam ? 1 : 2;
    decays_[0] = first, decays_[1] = second;
    const double root = std::sqrt(decays_[squares_]);
    // Epsilon ends the growth of a divisor that fades faster than the drive.
    reach_ = std::min(FadesAfter(first / root, 1e-8), FadesAfter(first, 1e-20));
    replays_ = !(1 - root <= 0.06 * (1 - first));
  } else if (optimizer.rule == UpdateRule::kRmsprop) {
    decays_[0] = decays_[2] = second, decays_[1] = optimizer.momentum;
    if (optimizer.slots[1] != kNoColumn) drive_ = 1;
  } else if (optimizer.rule == UpdateRule::kMomentum ||
             optimizer.rule == UpdateRule::kNesterov) {
    decays_[drive_ = 0] = optimizer.momentum;
  }
  if (drive_ >= 0 && squares_ < 0)
    reach_ = FadesAfter(optimizer.momentum, 1e-8);
  moves_rows_ = !optimizer.lazy &&
                (optimizer.weight_decay != 0 || drive_ >= 0 || decays_[0] != 1);
}

void IdleSteps::Reserve() {
  if (steps_.size() == steps_.capacity()) steps_.reserve(2 * steps_.size());
}

void IdleSteps::Add(const UpdateStep& step) {
  if (!moves_rows_) return;
  const float rate = optimizer_.is_adam()                 ? step.learning_rate
                     : step.rule == UpdateRule::kRmsprop  ? 1
                     : step.rule == UpdateRule::kNesterov ? -step.momentum
                                                          : -1;
  const double shrink = 1.0 - step.loss,
               growth = squares_ < 0 ? 1 : 1 / std::sqrt(decays_[squares_]);
  double term = rate, rooted = rate;
  const int64_t count = replays_ ? 0 : std::min<int64_t>(reach_, steps_.size());
  for (auto earlier = steps_.rbegin(); earlier < steps_.rbegin() + count;
       ++earlier) {
    term *= decays_[drive_], rooted *= decays_[drive_] * growth;
    earlier->total = earlier->total * shrink + term;
    earlier->rooted = earlier->rooted * shrink + rooted;
  }
  steps_.push_back(
      {rate, step.loss, steps_.back().logarithm + std::log(shrink)});
}

double IdleSteps::ShrinkSince(int64_t stamp) const {
  return optimizer_.weight_decay == 0
             ? 1
             : std::exp(steps_.back().logarithm -
                        steps_[stamp - start_].logarithm);
}

double IdleSteps::DecaySince(int64_t stamp, int slot) const {
  return decays_[slot] == 1 ? 1 : std::pow(decays_[slot], now() - stamp);
}

IdleSteps::Moves IdleSteps::MovesSince(int64_t stamp) const {
  if (stamp == now()) return {};
  const int64_t faded = stamp + std::min(reach_, now() - stamp);
  const float epsilon = optimizer_.epsilon;
  if (!replays_) {
    const Step& sums = steps_[stamp - start_];
    return {{float(ShrinkSince(stamp)), float(sums.total * ShrinkSince(faded)),
             sums.rooted == 0 ? 1 : float(sums.total / sums.rooted), epsilon}};
  }
  Moves moves;
  double drive = 1, square = 1;
  for (int64_t time = stamp + 1; time <= faded; ++time) {
    const Step& step = steps_[time - start_];
    drive *= decays_[drive_], square *= decays_[squares_];
    moves.push_back({1 - step.loss, float(step.rate * drive),
                     float(std::sqrt(square)), epsilon});
  }
  moves.push_back({float(ShrinkSince(faded)), 0, 1, epsilon});
  return moves;
}

void IdleSteps::CatchUp(int64_t stamp, int64_t width, const RowVectors& row,
                        const VectorKernels& kernels) const {
  for (const IdleMove& move : MovesSince(stamp))
    kernels.move_row(move, width, drive_ < 0 ? nullptr : row.state[drive_],
                     squares_ < 0 ? nullptr : row.state[squares_], row.values);
  for (int slot = 0; slot < 3; ++slot) {
    if (row.state[slot] != nullptr && decays_[slot] != 1)
      kernels.move_row({float(DecaySince(stamp, slot))}, width, nullptr,
                       nullptr, row.state[slot]);
  }
}

}  // namespace ckpt
