#ifndef CC_FUZZ_TARGETS_H_
#define CC_FUZZ_TARGETS_H_

// Runs our parsers on arbitrary bytes. A target returns for any input, and
// traps only where two ways to read the same data disagree.

#include <string>
#include <string_view>
#include <vector>

#include "cc/base/workers.h"

namespace ckpt {

std::vector<std::string> TargetNames();

// `scratch` is a directory of the caller's own. Returns whether the input
// parsed.
bool RunTarget(std::string_view name, std::string_view input,
               const std::string& scratch, const Workers& workers);

}  // namespace ckpt

#endif  // CC_FUZZ_TARGETS_H_
