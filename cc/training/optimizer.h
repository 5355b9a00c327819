#ifndef CC_TRAINING_OPTIMIZER_H_
#define CC_TRAINING_OPTIMIZER_H_

#include <array>
#include <cmath>
#include <tuple>

#include "cc/embedding/simd/vector_kernels.h"

namespace ckpt {

inline constexpr int kNoColumn = -1;

// The settings of a Keras optimizer, by its names and in the type that it gives
// them.
struct Optimizer {
  // How many vectors of state the rule cannot do without.
  int NeededSlots() const {
    return rule == UpdateRule::kSgd       ? 0
           : rule == UpdateRule::kAdam    ? 2
           : rule == UpdateRule::kAmsgrad ? 3
                                          : 1;
  }

  bool is_adam() const {
    return rule == UpdateRule::kAdam || rule == UpdateRule::kAmsgrad;
  }

  // The step that follows so many earlier ones.
  UpdateStep StepAt(float rate, int64_t iterations) const {
    UpdateStep step{rule,
                    rate,
                    momentum,
                    first_decay,
                    second_decay,
                    epsilon,
                    weight_decay != 0 ? weight_decay * rate : 0};
    if (const float number = iterations + 1; is_adam())
      step.learning_rate *= std::sqrt(1 - std::pow(beta_2, number)) /
                            (1 - std::pow(beta_1, number));
    return step;
  }

  bool operator==(const Optimizer& other) const {
    const auto all = [](const Optimizer& o) {
      return std::tie(o.rule, o.momentum, o.beta_1, o.beta_2, o.epsilon,
                      o.first_decay, o.second_decay, o.weight_decay, o.lazy,
                      o.slots);
    };
    return all(*this) == all(other);
  }

  UpdateRule rule = UpdateRule::kSgd;
  float momentum = 0, beta_1 = 0, beta_2 = 0, epsilon = 0;
  // As in UpdateStep. They would lose digits if they were computed in float.
  float first_decay = 0, second_decay = 0;
  float weight_decay = 0;
  // Whether a step leaves alone the rows that it has no gradient for.
  bool lazy = true;
  // The columns that hold RowVectors::state.
  std::array<int, 3> slots = {kNoColumn, kNoColumn, kNoColumn};
};

}  // namespace ckpt

#endif  // CC_TRAINING_OPTIMIZER_H_
