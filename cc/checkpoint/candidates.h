#ifndef CC_CHECKPOINT_CANDIDATES_H_
#define CC_CHECKPOINT_CANDIDATES_H_

#include <map>
#include <string>
#include <vector>

#include "cc/formats/registry.h"

namespace ckpt {

// The checkpoints that a path could mean, by main file. A directory that
// is only suggested has no format.
using Candidates = std::map<std::string, const Format*>;

// Those among a directory's `children` that their names give away.
Candidates ListedCandidates(const std::vector<std::string>& children,
                            Formats formats);

// Those of the best rank among all of `children`, which takes looking inside
// files. Where there is none, a file that we refuse is the error.
StatusOr<Candidates> BestCandidates(const std::vector<std::string>& children,
                                    Formats formats);

// Those whose shards have `pattern` as their stem, or match it.
Candidates ShardedCandidates(const std::string& pattern, Formats formats);

// The first format that knows these contents, or null.
const Format* FormatOf(const FileHead& head, Formats formats);

// The candidates for a message, as users would name them.
std::string ListText(const Candidates& candidates);

}  // namespace ckpt

#endif  // CC_CHECKPOINT_CANDIDATES_H_
