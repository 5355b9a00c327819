// What the formats that NumPy, Keras and PyTorch write share in being
// recognised.
#ifndef CC_FORMATS_ARCHIVE_H_
#define CC_FORMATS_ARCHIVE_H_

#include "cc/catalog/catalog.h"
#include "cc/io/file_head.h"

namespace ckpt {

// Whether the file is a zip archive with a member whose name has this ending.
bool HasMemberEnding(const FileHead& head, std::string_view ending);

// Whether the name alone claims the file for a format, whose Open will then say
// how it is damaged.
bool NamedLike(const FileHead& head, std::string_view ending);

}  // namespace ckpt

#endif  // CC_FORMATS_ARCHIVE_H_
