#ifndef CC_TEXT_JSON_VOCABULARY_H_
#define CC_TEXT_JSON_VOCABULARY_H_

#include <string>
#include <string_view>

#include "cc/text/token_list.h"

namespace ckpt {

// Whether a file is JSON, by its name and its first bytes. A plain vocabulary
// may well start with a brace.
bool IsJsonVocabulary(std::string_view path, std::string_view start);

// Reads an object from token to id, a tokenizer.json, or a list of tokens.
Status ReadJsonVocabulary(const std::string& path, std::string_view text,
                          TokenList& tokens);

}  // namespace ckpt

#endif  // CC_TEXT_JSON_VOCABULARY_H_
