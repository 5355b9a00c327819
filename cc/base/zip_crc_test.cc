#include "cc/base/zip_crc.h"

#include <random>

#include "cc/testing/testing.h"
#include "zlib.h"

namespace ckpt {
namespace {

TEST("zip's CRC agrees with zlib's at every width") {
  std::mt19937 random(0);
  for (size_t size : {0, 1, 1023, 1024, 1025, 1535, 1536, 4096, 50001}) {
    std::string data(size, '\0');
    for (char& byte : data) byte = random();
    const uint32_t start = random(),
                   expected =
                       crc32(start, reinterpret_cast<const Bytef*>(data.data()),
                             size);
    for (const int bits : {0, 128, 256, 512})
      EXPECT(ExtendZipCrc(start, data, bits) == expected);
  }
}

}  // namespace
}  // namespace ckpt
