#ifndef CC_IO_DIRECTORY_H_
#define CC_IO_DIRECTORY_H_

// Paths and directories on any file system registered with TensorFlow. Paths
// are absolute.

#include <string>
#include <string_view>
#include <vector>

#include "cc/base/status.h"

namespace ckpt {

bool IsFile(const std::string& path);
bool IsDirectory(const std::string& path);

std::string Parent(std::string_view path);
std::string_view Basename(std::string_view path);

// Unlike TensorFlow's, leaves the rest of both parts as they are.
std::string JoinPath(std::string_view directory, std::string_view name);

// Paths in a directory, sorted. Never a glob, since names may hold brackets.
StatusOr<std::vector<std::string>> Children(const std::string& directory);

}  // namespace ckpt

#endif  // CC_IO_DIRECTORY_H_
