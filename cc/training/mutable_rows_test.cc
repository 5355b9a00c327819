#include "cc/training/mutable_rows.h"

#include <cmath>

#include "cc/testing/testing.h"

namespace ckpt {
namespace {

TEST("each instruction set and number of threads gives the same update") {
  constexpr int64_t kDim = 21, kKeys = 3000;
  std::vector<int64_t> ids(kKeys);
  std::vector<float> gradients(kKeys * kDim);
  for (int64_t i = 0; i < kKeys; ++i) ids[i] = i * i % 701;
  for (size_t i = 0; i < gradients.size(); ++i) gradients[i] = std::sin(i);
  const Keys keys{tensorflow::DT_INT64, ids.data(), kKeys};
  for (int rule = 0; rule <= static_cast<int>(UpdateRule::kRmsprop); ++rule) {
    const auto trained = [&](const VectorKernels& kernels, int threads) {
      const Workers workers = ThreadWorkers(threads);
      const auto table = *MutableRows::Open({keys.dtype, kDim}, {}, 701);
      const VectorColumn state{nullptr, {InitialRows::kConstant, 0.1f}};
      ASSERT_OK(
          table->Rearrange({{{1, state}, {2, state}, {3, state}}}, workers));
      const Optimizer optimizer{
          UpdateRule(rule), 0.9f, 0.9f, 0.99f, 1e-3f, 0.1f, 0.01f, 0.5f, false,
          {1, 2, 3}};
      // Rows sit idle in the later steps.
      for (int step = 0; step < 3; ++step)
        ASSERT_OK(table->Apply(optimizer, keys.Part(0, kKeys >> 3 * step),
                               {gradients.data(), kKeys}, 0.01f, step, workers,
                               kernels));
      std::vector<float> rows(gradients.size());
      ASSERT_OK(table->Lookup(kValues, keys, rows.data(), workers));
      return rows;
    };
    const std::vector<float> expected = trained(SupportedKernels()[0], 1);
    EXPECT(expected[0] != 0);
    EXPECT(trained(SupportedKernels()[0], 5) == expected);
    for (const VectorKernels& kernels : SupportedKernels())
      EXPECT(absl::c_equal(trained(kernels, 1), expected, [](float a, float b) {
        return std::abs(a - b) < 1e-5;
      }));
  }
}

}  // namespace
}  // namespace ckpt
