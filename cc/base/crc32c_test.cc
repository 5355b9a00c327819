#include "cc/base/crc32c.h"

#include <random>

#include "cc/testing/testing.h"

namespace ckpt {
namespace {

uint32_t BitwiseCrc(uint32_t crc, std::string_view data) {
  crc = ~crc;
  for (uint8_t byte : data) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0x82F63B78;
  }
  return ~crc;
}

TEST("both CRC paths agree with the definition") {
  EXPECT(ExtendCrc(0, "123456789") == 0xE3069283);
  std::mt19937 random(0);
  // Around the word, and around the block of eight lanes.
  for (size_t size : {0, 1, 7, 8, 9, 19, 4096, 16319, 16320, 16321, 50001}) {
    std::string data(size, '\0');
    for (char& byte : data) byte = random();
    const uint32_t start = random(), expected = BitwiseCrc(start, data);
    EXPECT(ExtendCrc(start, data) == expected);
    EXPECT(ExtendCrcPortable(start, data) == expected);
    EXPECT(ConcatCrc(start, ExtendCrc(0, data), size) == expected);
  }
}

}  // namespace
}  // namespace ckpt
