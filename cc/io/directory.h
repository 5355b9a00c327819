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

// False only if the file system says that nothing is there.
StatusOr<bool> Exists(const std::string& path);

std::string Parent(std::string_view path);
// The same with a slash at its end, so that it is never empty.
std::string DirectoryOf(std::string_view path);
std::string_view Basename(std::string_view path);

// Unlike TensorFlow's, leaves the rest of both parts as they are.
std::string JoinPath(std::string_view directory, std::string_view name);

// Paths in a directory, sorted. Never a glob, since names may hold brackets.
StatusOr<std::vector<std::string>> Children(const std::string& directory);

// What lies under a directory at any depth, as paths relative to it.
struct Tree {
  std::vector<std::string> folders, files;
};
StatusOr<Tree> TreeOf(const std::string& directory);

Status MakeDirectories(const std::string& path);

// Removes a file or a directory, if it is there. Follows no link.
Status RemoveTree(const std::string& path);

// Makes a local file or directory durable, where its file system can.
Status SyncPath(const std::string& path);
Status SyncDescriptor(int descriptor);

}  // namespace ckpt

#endif  // CC_IO_DIRECTORY_H_
