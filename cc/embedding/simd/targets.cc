#include "cc/embedding/simd/targets.h"

#include "hwy/targets.h"

namespace ckpt {

int64_t SupportedTargets() {
#if CKPT_TF_MINOR >= 22
  return hwy::SupportedTargets();
#elif defined(__x86_64__)
  // Earlier TensorFlows do not export Highway's test. Every CPU with these
  // features also has the lesser ones that a target assumes.
#define HAS __builtin_cpu_supports
  const bool avx2 = HAS("avx2") && HAS("fma") && HAS("bmi2");
  const bool avx3 = avx2 && HAS("avx512vl") && HAS("avx512bw");
  const bool avx3_dl = avx3 && HAS("avx512vnni") && HAS("avx512vbmi2");
  return avx2 * HWY_AVX2 | avx3 * HWY_AVX3 | avx3_dl * HWY_AVX3_DL;
#else
  return 0;
#endif
}

}  // namespace ckpt
