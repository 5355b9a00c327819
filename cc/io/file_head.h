#ifndef CC_IO_FILE_HEAD_H_
#define CC_IO_FILE_HEAD_H_

#include <algorithm>
#include <string>

#include "cc/io/file.h"

namespace ckpt {

// A file and its first bytes, which tell most kinds of file apart.
struct FileHead {
  static StatusOr<FileHead> Of(FilePtr file) {
    TF_ASSIGN_OR_RETURN(
        std::string bytes,
        file->ReadString(0, std::min<uint64_t>(file->size(), 512)));
    return FileHead{std::move(file), std::move(bytes)};
  }

  const std::string& path() const { return file->path(); }

  FilePtr file;
  std::string bytes;
};

}  // namespace ckpt

#endif  // CC_IO_FILE_HEAD_H_
