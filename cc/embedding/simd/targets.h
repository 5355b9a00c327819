// The instruction sets that Highway compiles a file of kernels for. Its others
// would only lengthen the build.
#ifndef CC_EMBEDDING_SIMD_TARGETS_H_
#define CC_EMBEDDING_SIMD_TARGETS_H_

#include <cstdint>

#ifndef CKPT_WIDEST_TARGET
#define CKPT_WIDEST_TARGET HWY_AVX3
#endif

#define HWY_IS_DEBUG_BUILD 0
#if defined(__x86_64__)
#define HWY_DISABLED_TARGETS ~(CKPT_WIDEST_TARGET | HWY_AVX2 | HWY_SSE2)
#elif !defined(HWY_COMPILE_ONLY_STATIC)
#define HWY_COMPILE_ONLY_STATIC
#endif

namespace ckpt {

// Of HWY_AVX2, HWY_AVX3 and HWY_AVX3_DL, the bits of those that this CPU runs.
int64_t SupportedTargets();

}  // namespace ckpt

#endif  // CC_EMBEDDING_SIMD_TARGETS_H_
