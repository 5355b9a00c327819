// A delta keeps its base alive, in a folder that all deltas beside it share.
#ifndef CC_CHECKPOINT_KEPT_BASES_H_
#define CC_CHECKPOINT_KEPT_BASES_H_

#include "cc/checkpoint/chain.h"

namespace ckpt {

// A tensor of bytes, in a file of Keras weights that holds deltas. It has the
// path of each kept base that they need from that directory, and then a NUL.
inline constexpr std::string_view kNeededBases = "_NEEDED_BASES";

struct Keeping {
  // The path that the delta's file will have, if it becomes a part of another.
  std::string owner;
  // Otherwise the base is kept only if it is no longer at its path.
  bool always = true;
};

struct KeptBases {
  // Their main files, from the delta's directory.
  std::vector<std::string> paths;
  // If the base's own bytes are lost, why the delta does not open.
  std::string loss;
};

// Calls `write` for a delta under `prefix`, and keeps `checkpoint`, which is
// its base or null, and the chain under that: as hard links, or else as copies.
// It also removes the kept bases that nothing in that directory needs.
// AlreadyExists if the delta would replace a part of its chain.
StatusOr<KeptBases> SaveOverBase(
    std::string_view prefix, const CheckpointPtr& checkpoint, DeltaBase base,
    const Keeping& keeping, const Workers& workers,
    absl::FunctionRef<Status(const DeltaBase&)> write);

// That removal alone, for the directory of this file.
Status ClearKeptBases(std::string_view path, const Workers& workers);

}  // namespace ckpt

#endif  // CC_CHECKPOINT_KEPT_BASES_H_
