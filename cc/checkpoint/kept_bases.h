// A delta keeps its base alive, in a folder that all deltas beside it share.
#ifndef CC_CHECKPOINT_KEPT_BASES_H_
#define CC_CHECKPOINT_KEPT_BASES_H_

#include "cc/checkpoint/chain.h"

namespace ckpt {

// A tensor of bytes, in a file of Keras weights that holds deltas. It has the
// path of each kept base that they need from that directory, and then a NUL.
inline constexpr std::string_view kNeededBases = "_NEEDED_BASES";

// Calls `write` for a delta under `prefix`, and keeps `checkpoint`, which is
// its base or null, and the chain under that: as hard links, or else as copies.
// Without `always`, it does so only if the base is no longer at its path. Then
// it removes the kept bases that no delta of that directory needs.
//
// AlreadyExists if the delta would replace a part of its chain. If the base's
// own bytes are lost, the delta is still written, and the result says why it
// does not open. Otherwise that is empty.
StatusOr<std::string> SaveOverBase(
    std::string_view prefix, const CheckpointPtr& checkpoint, DeltaBase base,
    bool always, const Workers& workers,
    absl::FunctionRef<Status(const DeltaBase&)> write);

}  // namespace ckpt

#endif  // CC_CHECKPOINT_KEPT_BASES_H_
