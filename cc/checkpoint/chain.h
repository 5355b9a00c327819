// The one place that knows what a delta lies on, and where to find it.
#ifndef CC_CHECKPOINT_CHAIN_H_
#define CC_CHECKPOINT_CHAIN_H_

#include <string>

#include "cc/checkpoint/checkpoint.h"

namespace ckpt {

// A writer leaves no more deltas over each other.
inline constexpr int kLongestChain = 16;

// Stored as five or six strings, which are all empty without a base.
struct DeltaBase {
  std::string path;
  // The same, from the delta's own directory.
  std::string relative_path;
  // Tensors' names. Without `keys`, the keys are the row numbers.
  std::string keys;
  std::string values;
  // Their fingerprints, joined.
  std::string identity;
  // If the base stands in for a chain that had grown too long, that one's
  // identity.
  std::string merged_from;
};

// As `merged_from` without a base: the delta has all the rows of its table,
// whatever that once lay on.
inline constexpr std::string_view kAnyBase = "any";

// How many deltas it is made of.
int DeltasIn(const Checkpoint& checkpoint);

// Whether the checkpoint has the tensors that `base` names, with its identity.
StatusOr<bool> IsBase(const Checkpoint& checkpoint, const DeltaBase& base,
                      const Workers& workers);

// Opens `path`. FailedPrecondition if that is not the base.
StatusOr<CheckpointPtr> OpenAsBase(const std::string& path,
                                   const DeltaBase& base, OpenOptions options,
                                   const Workers& workers);

// Looks where the base was, also if it has moved with the delta, and then where
// it is kept. `delta` is an absolute path.
StatusOr<CheckpointPtr> OpenBase(const std::string& delta,
                                 const DeltaBase& base,
                                 const OpenOptions& options,
                                 const Workers& workers);

// The folder that keeps this base for the deltas of one directory, and its main
// file there. The bases under it have their folders beside it.
std::string KeptFolder(const std::string& delta, const DeltaBase& base);
std::string KeptPath(const std::string& delta, const DeltaBase& base);
bool IsKeptFolder(std::string_view path);

}  // namespace ckpt

#endif  // CC_CHECKPOINT_CHAIN_H_
