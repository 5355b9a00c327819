#ifndef CC_TRAINING_IDLE_STEPS_H_
#define CC_TRAINING_IDLE_STEPS_H_

#include <vector>

#include "absl/container/inlined_vector.h"
#include "cc/training/optimizer.h"

namespace ckpt {

// What an optimizer's steps have done to the rows that sat idle. Keras moves
// those too, but their gradient is zero, so their path follows from their state
// and the rates. A row has a stamp, the time up to which it is settled, and
// catches up from there when it is next needed. Const methods are thread-safe.
class IdleSteps {
 public:
  using Moves = absl::InlinedVector<IdleMove, 1>;

  explicit IdleSteps(const Optimizer& optimizer = {}, int64_t start = 0);

  const Optimizer& optimizer() const { return optimizer_; }
  int64_t start() const { return start_; }
  // It stands still under an optimizer that changes no idle row.
  int64_t now() const { return start_ + steps_.size() - 1; }
  bool moves_rows() const { return moves_rows_; }
  bool empty() const { return now() == start_; }

  // Which of the optimizer's slots are the arguments of a move, or -1.
  int drive() const { return drive_; }
  int squares() const { return squares_; }

  // Add allocates nothing after Reserve.
  void Reserve();
  void Add(const UpdateStep& step);

  // Each is to be applied in turn, with the state as it was at `stamp`.
  Moves MovesSince(int64_t stamp) const;
  // The factors by which the values, and a slot, have shrunk.
  double ShrinkSince(int64_t stamp) const;
  double DecaySince(int64_t stamp, int slot) const;

  // Brings the values and the state from `stamp` to now.
  void CatchUp(int64_t stamp, int64_t width, const RowVectors& row,
               const VectorKernels& kernels) const;

 private:
  // The step that led to a time, and the sums for a row that was settled then.
  struct Step {
    float rate, loss;
    // Of the product of every shrink so far.
    double logarithm;
    // The drive's factors over the next `reach_` steps, and the same with each
    // divided by the root of the squares' decay.
    double total = 0, rooted = 0;
  };

  Optimizer optimizer_;
  int64_t start_;
  int drive_ = -1, squares_ = -1;
  double decays_[3] = {1, 1, 1};
  // After so many idle steps, the drive has faded.
  int64_t reach_ = 0;
  // Whether one root cannot stand for a whole stretch, as with a low beta_2.
  bool replays_ = false;
  bool moves_rows_;
  std::vector<Step> steps_ = {{0, 0, 0}};
};

}  // namespace ckpt

#endif  // CC_TRAINING_IDLE_STEPS_H_
