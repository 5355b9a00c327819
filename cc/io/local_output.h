#ifndef CC_IO_LOCAL_OUTPUT_H_
#define CC_IO_LOCAL_OUTPUT_H_

#include "cc/io/atomic_file.h"

namespace ckpt {

// For an absolute path. Where the file system allows it, the file has no name
// until it is committed, so not even SIGKILL leaves it behind.
StatusOr<std::unique_ptr<AtomicFile>> NewLocalOutput(const std::string& path);

}  // namespace ckpt

#endif  // CC_IO_LOCAL_OUTPUT_H_
