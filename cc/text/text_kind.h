// Tells text from what only looks like it.
#ifndef CC_TEXT_TEXT_KIND_H_
#define CC_TEXT_TEXT_KIND_H_

#include <string>
#include <string_view>

#include "cc/base/status.h"

namespace ckpt {

// Whether the bytes start with the length of a record, and its checksum.
bool StartsAsTfRecord(std::string_view start);

// Refuses a file whose first block of lines shows that it would give wrong
// keys.
Status CheckTextStart(std::string_view block, const std::string& path,
                      bool validate_utf8);

// `"path", line 3`.
std::string LineOf(const std::string& path, int64_t line);

// The error of a blank line among numbered ones.
Status BlankLineError(const std::string& path, int64_t line);

// Whether the path has this ending, in any case, before that of a compression.
bool IsNamedLike(std::string_view path, std::string_view ending);

}  // namespace ckpt

#endif  // CC_TEXT_TEXT_KIND_H_
