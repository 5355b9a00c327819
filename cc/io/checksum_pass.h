#ifndef CC_IO_CHECKSUM_PASS_H_
#define CC_IO_CHECKSUM_PASS_H_

#include "cc/io/file.h"

namespace ckpt {

// Reads a region on all threads, in bounded memory, and returns its checksum.
// With `explains`, a pass that takes seconds says so on standard error.
StatusOr<uint32_t> ChecksumOf(const File& file, const Region& region,
                              bool explains, const Workers& workers);

}  // namespace ckpt

#endif  // CC_IO_CHECKSUM_PASS_H_
