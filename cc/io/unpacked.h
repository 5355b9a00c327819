#ifndef CC_IO_UNPACKED_H_
#define CC_IO_UNPACKED_H_

#include <memory>

#include "cc/io/byte_stream.h"

namespace ckpt {

// The bytes of a file that is plain, gzipped or alone in a zip archive; or of
// the archive's `member`. Other compression is named, and refused.
StatusOr<std::unique_ptr<ByteStream>> OpenUnpacked(
    std::string_view path, std::string_view member = "");

// Such as "bzip2", from a file's first bytes. Empty where there is none.
std::string_view CompressionOf(std::string_view head);

bool StartsAsTar(std::string_view head);

}  // namespace ckpt

#endif  // CC_IO_UNPACKED_H_
