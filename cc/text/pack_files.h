#ifndef CC_TEXT_PACK_FILES_H_
#define CC_TEXT_PACK_FILES_H_

#include <optional>
#include <string>
#include <vector>

#include "cc/table/packed_writer.h"

namespace ckpt {

// What `tfckpt pack` is asked to do.
struct PackRequest {
  // A checkpoint, or a file of word vectors.
  std::string source;
  std::optional<std::string> values;
  std::optional<std::string> keys;
  std::optional<std::string> vocabulary;
  std::optional<int64_t> first_row;
  OnDuplicate on_duplicate = OnDuplicate::kError;
  bool validate_utf8 = true;
  bool verify = true;
  PackOptions options;
};

// Returns its warnings.
StatusOr<std::vector<std::string>> PackFiles(const PackRequest& request,
                                             std::string_view destination,
                                             const Workers& workers);

}  // namespace ckpt

#endif  // CC_TEXT_PACK_FILES_H_
