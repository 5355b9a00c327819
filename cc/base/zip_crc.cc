#include "cc/base/zip_crc.h"

#include <cstring>

#include "zlib.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace ckpt {
namespace {

uint32_t ExtendWithZlib(uint32_t crc, const void* data, size_t size) {
  return size == 0 ? crc : crc32_z(crc, static_cast<const Bytef*>(data), size);
}

#if defined(__x86_64__)

// x^power modulo the polynomial, with its bits reversed as the CRC's are.
constexpr uint32_t PowerOfX(int power) {
  uint32_t value = 0x80000000;
  while (power-- > 0) value = value >> 1 ^ (value & 1) * 0xEDB88320;
  return value;
}

// Eight vectors stand for all the bytes so far. Multiplying each half of 16
// bytes by a power of x moves it onto the next block without changing the CRC,
// so zlib is left with one block and the tail. Templates cannot vary a target.
#define CKPT_FOLDING_CRC(name, features, Vector, multiply)                     \
  __attribute__((target(features))) uint32_t name(uint32_t crc,                \
                                                  std::string_view data) {     \
    Vector sums[8], powers, next, first = {~crc};                              \
    constexpr uint32_t kPowers[] = {PowerOfX(8 * sizeof sums + 31),            \
                                    PowerOfX(8 * sizeof sums - 33)};           \
    for (size_t i = 0; i < sizeof powers / 8; ++i) powers[i] = kPowers[i % 2]; \
    std::memcpy(sums, data.data(), sizeof sums);                               \
    sums[0] ^= first;                                                          \
    while (data.remove_prefix(sizeof sums), data.size() >= sizeof sums) {      \
      _Pragma("GCC unroll 8") for (int i = 0; i < 8; ++i) {                    \
        std::memcpy(&next, data.data() + i * sizeof next, sizeof next);        \
        sums[i] = multiply(sums[i], powers, 0x00) ^                            \
                  multiply(sums[i], powers, 0x11) ^ next;                      \
      }                                                                        \
    }                                                                          \
    char folded[sizeof sums];                                                  \
    std::memcpy(folded, sums, sizeof sums);                                    \
    return ExtendWithZlib(ExtendWithZlib(~0u, folded, sizeof folded),          \
                          data.data(), data.size());                           \
  }

CKPT_FOLDING_CRC(Fold128, "pclmul", __m128i, _mm_clmulepi64_si128)
CKPT_FOLDING_CRC(Fold256, "avx2,vpclmulqdq", __m256i, _mm256_clmulepi64_epi128)
CKPT_FOLDING_CRC(Fold512, "avx512f,vpclmulqdq", __m512i,
                 _mm512_clmulepi64_epi128)
#undef CKPT_FOLDING_CRC

#endif

}  // namespace

uint32_t ExtendZipCrc(uint32_t crc, std::string_view data,
                      [[maybe_unused]] int max_bits) {
#if defined(__x86_64__)
  if (data.size() >= 1024) {
    const bool wide = __builtin_cpu_supports("vpclmulqdq");
    if (max_bits >= 512 && wide && __builtin_cpu_supports("avx512f"))
      return Fold512(crc, data);
    if (max_bits >= 256 && wide && __builtin_cpu_supports("avx2"))
      return Fold256(crc, data);
    if (max_bits >= 128 && __builtin_cpu_supports("pclmul"))
      return Fold128(crc, data);
  }
#endif
  return ExtendWithZlib(crc, data.data(), data.size());
}

}  // namespace ckpt
