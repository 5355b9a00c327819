// Patterns that all tokens share when their file was read in the wrong way.
#ifndef CC_TEXT_TOKEN_PATTERNS_H_
#define CC_TEXT_TOKEN_PATTERNS_H_

#include <string>

#include "cc/table/table.h"

namespace ckpt {

// Whether each is some text, a tab and a number.
bool AllEndInScores(const Column& tokens);

// A warning that says how else to read the file, or else empty.
std::string SuspicionOf(const TableRows& tokens, bool has_column, bool quoted);

// How many tokens there are without those at the end that are only spaces. In a
// vocabulary of characters, one space is a token like any other.
int64_t TokensBeforeBlankEnd(const Column& tokens);

}  // namespace ckpt

#endif  // CC_TEXT_TOKEN_PATTERNS_H_
