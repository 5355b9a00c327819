// The instruction sets that Highway compiles a file of kernels for. We choose
// among them ourselves, since only TensorFlow 2.22 exports Highway's
// dispatcher.
#ifndef CC_EMBEDDING_SIMD_TARGETS_H_
#define CC_EMBEDDING_SIMD_TARGETS_H_

#define HWY_IS_DEBUG_BUILD 0
#if defined(__x86_64__)
#define HWY_DISABLED_TARGETS ~(HWY_AVX3 | HWY_AVX2 | HWY_SSE2)
#elif !defined(HWY_COMPILE_ONLY_STATIC)
#define HWY_COMPILE_ONLY_STATIC
#endif

#endif  // CC_EMBEDDING_SIMD_TARGETS_H_
