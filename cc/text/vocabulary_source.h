#ifndef CC_TEXT_VOCABULARY_SOURCE_H_
#define CC_TEXT_VOCABULARY_SOURCE_H_

#include <optional>
#include <string>

#include "cc/text/text_source.h"

namespace ckpt {

// Without a column, the file's name and contents say how to read it.
inline constexpr int64_t kNoColumn = -1;

struct VocabularyOptions {
  DataType token_dtype = tensorflow::DT_STRING;
  // A column, kNoColumn or kWholeLine. The stop is exclusive, or -1 for the
  // end.
  int64_t column = kNoColumn;
  int64_t column_stop = -1;
  std::string delimiter = "\t";
  bool quoted = false;
  int64_t skip_lines = 0;
  OnBlank on_blank = OnBlank::kError;
  // Whether lines of spaces at the end are no tokens, unless blank lines are
  // kept. Stored layers of formats 1 and 2 gave them ids.
  bool drops_blank_end = false;
  // Set for the vocabulary.txt of a Keras layer, where every line is a token
  // exactly as it stands, and skipped lines keep their ids. `member` finds it
  // in an archive.
  bool from_keras = false;
  std::string member;
  bool validate_utf8 = true;
  std::string spill_directory;
};

struct VocabularySummary : TextSummary {
  // Whether the file states ids, as opposed to an order.
  bool fixed_ids = false;
  // The token that unknown ones stand for, if the file names one and has it.
  std::optional<std::string> oov_token;
  std::string warning;
};

// Each token and its id, from text, JSON or TFRecords.
StatusOr<TableRows> ReadVocabulary(std::string_view path,
                                   const VocabularyOptions& options,
                                   const Workers& workers,
                                   VocabularySummary& summary);

}  // namespace ckpt

#endif  // CC_TEXT_VOCABULARY_SOURCE_H_
