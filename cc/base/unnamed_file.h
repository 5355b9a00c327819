#ifndef CC_BASE_UNNAMED_FILE_H_
#define CC_BASE_UNNAMED_FILE_H_

#include <string>
#include <string_view>

#include "cc/base/status.h"

namespace ckpt {

// The descriptor of a new file in `directory` that vanishes once it is closed.
StatusOr<int> CreateUnnamedFile(const std::string& directory);

// Gives such a file its size, and the disk's blocks for it.
Status ReserveUnnamedFile(int descriptor, uint64_t bytes,
                          const std::string& directory);

// Appends to such a file.
Status WriteUnnamedFile(int descriptor, std::string_view bytes,
                        const std::string& directory);

// On NFS, a full disk may show only here.
Status CloseUnnamedFile(int descriptor, const std::string& directory);

// TMPDIR, or /tmp.
std::string TemporaryDirectory();

}  // namespace ckpt

#endif  // CC_BASE_UNNAMED_FILE_H_
