#ifndef CC_BASE_CRC32C_H_
#define CC_BASE_CRC32C_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace ckpt {

// Extends `crc` over `data`, with the CPU's instruction where it has one.
uint32_t ExtendCrc(uint32_t crc, std::string_view data);

// The same value on any CPU. ExtendCrc falls back to it.
uint32_t ExtendCrcPortable(uint32_t crc, std::string_view data);

// The CRC of two joined ranges, from the CRC of each.
uint32_t ConcatCrc(uint32_t first, uint32_t second, size_t second_size);

}  // namespace ckpt

#endif  // CC_BASE_CRC32C_H_
