// A vocabulary whose lines label the rows of a matrix, as the metadata file of
// TensorBoard's projector does. It may have a header and several columns.
#ifndef CC_TEXT_LABEL_FILE_H_
#define CC_TEXT_LABEL_FILE_H_

#include <optional>

#include "cc/text/vocabulary_source.h"

namespace ckpt {

// As ReadVocabulary. From a .tsv or .csv file with several columns, it takes
// the one that is `named` in the header, or else the only one with text. Such a
// file has a header if text stands above numbers. If all its columns are text,
// it has one if it has one line more than the matrix has `rows`.
StatusOr<TableRows> ReadLabels(const std::string& path,
                               const std::optional<std::string>& named,
                               int64_t rows, VocabularyOptions options,
                               const Workers& workers,
                               VocabularySummary& summary);

}  // namespace ckpt

#endif  // CC_TEXT_LABEL_FILE_H_
