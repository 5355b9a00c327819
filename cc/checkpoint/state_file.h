#ifndef CC_CHECKPOINT_STATE_FILE_H_
#define CC_CHECKPOINT_STATE_FILE_H_

#include <string>
#include <string_view>
#include <vector>

#include "cc/io/file_head.h"

namespace ckpt {

// Whether this is the file that names a directory's latest checkpoint.
bool IsStateFile(const FileHead& head);

// The prefixes that the `checkpoint` file with these contents may mean, best
// first. One written elsewhere is looked for in `directory`, where it now is.
StatusOr<std::vector<std::string>> StateFilePrefixes(
    std::string_view contents, std::string_view directory);

}  // namespace ckpt

#endif  // CC_CHECKPOINT_STATE_FILE_H_
