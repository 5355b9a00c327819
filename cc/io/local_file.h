#ifndef CC_IO_LOCAL_FILE_H_
#define CC_IO_LOCAL_FILE_H_

#include <string>

#include "cc/io/file.h"

namespace ckpt {

// Opens an absolute path. A descriptor or a mapping pins the file, so it keeps
// serving once renamed over or deleted. Both come from process-wide budgets;
// a file that gets neither is reopened for each read, and must be unchanged.
StatusOr<FilePtr> OpenLocalFile(const std::string& path, bool mmap,
                                bool verify);

// The same for a descriptor, which it takes over.
StatusOr<FilePtr> AdoptLocalFile(const std::string& path, int descriptor,
                                 bool mmap, bool verify = false);

// Whether any process has the file at `path` open through OpenLocalFile.
bool IsBeingServed(const std::string& path);

}  // namespace ckpt

#endif  // CC_IO_LOCAL_FILE_H_
