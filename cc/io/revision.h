#ifndef CC_IO_REVISION_H_
#define CC_IO_REVISION_H_

#include <cstdint>
#include <map>
#include <optional>

#include "absl/functional/function_ref.h"
#include "cc/base/fork_safe.h"

namespace ckpt {

// What has happened to a file since it was opened. A read is sound only if the
// revision is equal before and after it, and is known to hold the same bytes.
struct Revision {
  // 0 while nothing can have written to the file.
  uint64_t id = 0;
  // Whether its size or time of modification moved. Otherwise only its status
  // did, as after chmod, but also after a write that set the time back.
  bool modified = false;
  bool mapping_lost = false;

  bool operator==(const Revision& other) const {
    return id == other.id && mapping_lost == other.mapping_lost;
  }
};

// Remembers whether ranges of a file still held their first bytes at a
// revision. Thread-safe.
class Verdicts {
 public:
  std::optional<bool> Find(uint64_t offset, const Revision& revision) const {
    std::lock_guard lock(BriefMutex());
    const auto found = verdicts_.find(offset);
    if (found == verdicts_.end() || found->second.first != revision.id)
      return std::nullopt;
    return found->second.second;
  }

  // Calls `judge` unless the verdict is known, on one thread at a time.
  StatusOr<bool> FindOrJudge(uint64_t offset, const Revision& revision,
                             absl::FunctionRef<StatusOr<bool>()> judge) {
    if (const auto known = Find(offset, revision)) return *known;
    std::lock_guard turn(judging_);
    if (const auto known = Find(offset, revision)) return *known;
    TF_ASSIGN_OR_RETURN(const bool same, judge());
    std::lock_guard lock(BriefMutex());
    verdicts_[offset] = {revision.id, same};
    return same;
  }

 private:
  Turn judging_;
  std::map<uint64_t, std::pair<uint64_t, bool>> verdicts_;
};

}  // namespace ckpt

#endif  // CC_IO_REVISION_H_
