// Checksums that the user's processes have found before. They lie in one file
// of at most 1 MiB, $XDG_CACHE_HOME/tfckpt/checksums, where new ones push old
// ones out. If that file is missing, read-only, full or damaged, they are
// merely forgotten. Thread-safe.
#ifndef CC_IO_REMEMBERED_H_
#define CC_IO_REMEMBERED_H_

#include <cstdint>
#include <optional>

namespace ckpt {

std::optional<uint32_t> RecallChecksum(uint64_t key);
void RememberChecksum(uint64_t key, uint32_t crc);

}  // namespace ckpt

#endif  // CC_IO_REMEMBERED_H_
