#ifndef CC_TEXT_JSON_VOCABULARY_H_
#define CC_TEXT_JSON_VOCABULARY_H_

#include <optional>
#include <string>
#include <string_view>

#include "cc/text/token_list.h"

namespace ckpt {

// Whether a file is JSON, by its name and its first bytes. A plain vocabulary
// may well start with a brace.
bool IsJsonVocabulary(std::string_view path, std::string_view start);

// Reads an object from token to id, a tokenizer.json, what Keras's legacy
// Tokenizer wrote, or a list of tokens. Returns the token that unknown ones
// stand for, if the file names one and has it.
StatusOr<std::optional<std::string>> ReadJsonVocabulary(const std::string& path,
                                                        std::string_view text,
                                                        TokenList& tokens);

}  // namespace ckpt

#endif  // CC_TEXT_JSON_VOCABULARY_H_
