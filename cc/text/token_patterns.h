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

}  // namespace ckpt

#endif  // CC_TEXT_TOKEN_PATTERNS_H_
