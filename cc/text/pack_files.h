#ifndef CC_TEXT_PACK_FILES_H_
#define CC_TEXT_PACK_FILES_H_

#include <optional>
#include <string>
#include <vector>

#include "cc/table/packed_writer.h"
#include "cc/table/streamed_rows.h"
#include "cc/text/vocabulary_source.h"

namespace ckpt {

struct PackRequest {
  // The absolute prefix of the packed table.
  std::string destination;
  // A checkpoint's tensors. With a vocabulary, `keys` is a column of that.
  std::optional<std::string> values;
  std::optional<std::string> keys;
  std::optional<std::string> vocabulary;
  // For the vocabulary. Its last options hold for every source of keys.
  VocabularyOptions reading;
  std::optional<int64_t> first_row;
  OnDuplicate on_duplicate = OnDuplicate::kError;
  bool verify = true;
  PackOptions options;
};

// Both return their warnings. `source` is a checkpoint, or a file of word
// vectors.
StatusOr<std::vector<std::string>> PackFiles(const std::string& source,
                                             const PackRequest& request,
                                             const Workers& workers);
StatusOr<std::vector<std::string>> PackStreamed(StreamedRows rows,
                                                const PackRequest& request,
                                                const Workers& workers);

}  // namespace ckpt

#endif  // CC_TEXT_PACK_FILES_H_
