#ifndef CC_BASE_ZIP_CRC_H_
#define CC_BASE_ZIP_CRC_H_

#include <cstdint>
#include <string_view>

namespace ckpt {

// Extends the CRC-32 of zip and gzip over `data`, with the widest carry-less
// multiplication that the CPU has, up to `max_bits`.
uint32_t ExtendZipCrc(uint32_t crc, std::string_view data, int max_bits = 512);

}  // namespace ckpt

#endif  // CC_BASE_ZIP_CRC_H_
