#include "cc/base/crc32c.h"

#include <cstring>

#include "absl/crc/crc32c.h"
#include "cc/base/fields.h"

#if defined(__x86_64__)
#include <nmmintrin.h>
#endif

namespace ckpt {
namespace {

#if defined(__x86_64__)

// One CRC instruction waits on the one before it, so a block is cut into lanes
// that advance together and are joined at its end.
constexpr size_t kLanes = 8;
// Not a multiple of 4 KiB, so that the lanes use different cache sets.
constexpr size_t kLaneBytes = 2040;

// Advances a CRC register over kLaneBytes zero bytes.
class LaneShift {
 public:
  LaneShift() {
    for (int byte = 0; byte < 4; ++byte) {
      for (uint32_t value = 0; value < 256; ++value) {
        table_[byte][value] = ConcatCrc(value << (8 * byte), 0, kLaneBytes);
      }
    }
  }
  uint32_t operator()(uint32_t crc) const {
    return table_[0][crc & 255] ^ table_[1][(crc >> 8) & 255] ^
           table_[2][(crc >> 16) & 255] ^ table_[3][crc >> 24];
  }

 private:
  uint32_t table_[4][256];
};

__attribute__((target("sse4.2"))) uint32_t ExtendCrcSse(uint32_t crc,
                                                        std::string_view data) {
  uint64_t state = ~crc;
  for (; data.size() >= kLanes * kLaneBytes;
       data.remove_prefix(kLanes * kLaneBytes)) {
    static const LaneShift shift;
    uint64_t lanes[kLanes] = {state};
    for (size_t at = 0; at < kLaneBytes; at += 8) {
#pragma GCC unroll 8
      for (size_t lane = 0; lane < kLanes; ++lane) {
        lanes[lane] = _mm_crc32_u64(
            lanes[lane], Load<uint64_t>(data.data() + lane * kLaneBytes + at));
      }
    }
    state = 0;
#pragma GCC unroll 8
    for (size_t lane = 0; lane < kLanes; ++lane)
      state = shift(state) ^ lanes[lane];
  }
  for (; data.size() >= 8; data.remove_prefix(8))
    state = _mm_crc32_u64(state, Load<uint64_t>(data.data()));
  for (char byte : data) state = _mm_crc32_u8(state, byte);
  return ~state;
}

#endif

}  // namespace

uint32_t ExtendCrc(uint32_t crc, std::string_view data) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("sse4.2")) return ExtendCrcSse(crc, data);
#endif
  return ExtendCrcPortable(crc, data);
}

uint32_t ExtendCrcPortable(uint32_t crc, std::string_view data) {
  return static_cast<uint32_t>(absl::ExtendCrc32c(absl::crc32c_t{crc}, data));
}

uint32_t ConcatCrc(uint32_t first, uint32_t second, size_t second_size) {
  return static_cast<uint32_t>(absl::ConcatCrc32c(
      absl::crc32c_t{first}, absl::crc32c_t{second}, second_size));
}

}  // namespace ckpt
