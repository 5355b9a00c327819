#ifndef CC_CHECKPOINT_CHECKPOINT_H_
#define CC_CHECKPOINT_CHECKPOINT_H_

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cc/base/fork_safe.h"
#include "cc/base/workers.h"
#include "cc/catalog/catalog.h"
#include "cc/catalog/fingerprint.h"
#include "cc/checkpoint/locate.h"
#include "cc/checkpoint/names.h"

namespace ckpt {

class Checkpoint;
using CheckpointPtr = std::shared_ptr<const Checkpoint>;

struct OpenOptions {
  // Whether the first use of a tensor checks it; see cc/io/digest.h.
  bool verify = true;
  bool mmap = true;
  // If not empty, a checkpoint without this fingerprint is refused.
  std::string fingerprint;
  // Whether a delta shows its own tensors, and needs no base.
  bool as_stored = false;
  // For files whose names are never used twice: those that this one has open
  // are shared with it, along with their mappings and checks.
  std::weak_ptr<const Checkpoint> earlier;
};

// An open checkpoint: an immutable snapshot, safe to share between threads.
// Its entries live as long as it does.
class Checkpoint {
 public:
  // Gives each matrix of numbers its Entry::elsewhere.
  using Spread = std::function<std::shared_ptr<const RowsElsewhere>(
      const Checkpoint&, const Entry& matrix)>;

  static StatusOr<CheckpointPtr> Open(std::string_view path,
                                      const OpenOptions& options = {},
                                      const Workers& workers = {},
                                      const Spread& spread = nullptr);

  // Each file that was opened, by its path.
  using Files = std::map<std::string, FilePtr>;

  Checkpoint(Location location, Catalog catalog, OpenOptions options,
             Files files = {});

  const Format::Traits& format() const { return location_.format->traits(); }
  // Absolute, and opens this same checkpoint again.
  const std::string& path() const { return location_.path; }
  const OpenOptions& options() const { return options_; }
  const Files& files() const { return files_; }
  // Within a process, equal only for the same files in the same state.
  uint64_t stamp() const;

  // Null unless it is a packed table.
  const PackedLayout* packed() const { return catalog_.packed.get(); }

  const Metadata& metadata() const { return catalog_.metadata; }
  // Whether its files have checksums of their own.
  bool has_checksums() const {
    return format().has_checksums &&
           !(catalog_.members.empty() && fingerprint_reads_files());
  }

  // Sorted by stored key.
  const std::vector<Entry>& entries() const { return catalog_.entries; }

  // By stored key alone. Null where there is none.
  const Entry* FindKey(std::string_view key) const {
    return catalog_.FindKey(key);
  }

  // By stored key, object path or variable name. The empty name means a packed
  // table's values, or the only
  // tensor. NotFound suggests close
  // names, and InvalidArgument lists the candidates of an ambiguous one.
  StatusOr<const Entry*> Find(std::string_view name) const;

  // Whether Find would succeed.
  StatusOr<bool> Contains(std::string_view name) const;

  // The same tensor with its partitions' rows interleaved; see interleave.h.
  StatusOr<const Entry*> Interleave(const Entry& entry) const;

  // The variables' own names, read from the object graph on first use.
  StatusOr<const VariableNames*> variable_names() const;

  // Refuses an output file that would replace a part of this checkpoint.
  Status CheckNotPartOf(std::string_view output) const;

  // Checks what is no tensor of its own: each member of an archive, and each
  // part of a packed table. Returns the damaged ones' errors.
  StatusOr<std::map<std::string, Status>> VerifyParts(
      const Workers& workers) const;
  // Checks every tensor's checksums. The error lists the damaged ones.
  Status Verify(const Workers& workers) const;

  // The recipe for new fingerprints. Without `verify`, it makes no long pass.
  FingerprintRecipe recipe() const {
    return options_.verify ? FingerprintRecipe::kEveryByte
                           : FingerprintRecipe::kSamples;
  }
  // Identifies the contents.
  StatusOr<std::string> Fingerprint(const Workers& workers = {}) const {
    return Fingerprint(recipe(), workers);
  }
  // Identifies one tensor, as in fingerprint.h.
  StatusOr<std::string> Fingerprint(const Entry& entry,
                                    FingerprintRecipe recipe,
                                    const Workers& workers) const;
  // Whether make(recipe) gives `stored` for any recipe.
  StatusOr<bool> AnyRecipeGives(
      std::string_view stored,
      absl::FunctionRef<StatusOr<std::string>(FingerprintRecipe)> make) const;
  StatusOr<bool> HasFingerprint(std::string_view fingerprint,
                                const Workers& workers = {}) const;
  bool fingerprint_reads_files() const {
    return !catalog_.files_without_checksums.empty();
  }

 private:
  StatusOr<std::vector<const Entry*>> Matches(std::string_view name) const;
  StatusOr<const Entry*> OnlyTensor() const;
  StatusOr<std::string> Fingerprint(FingerprintRecipe recipe,
                                    const Workers& workers) const;

  const Location location_;
  Catalog catalog_;
  const OpenOptions options_;
  const Files files_;
  Lazy<VariableNames> names_;
  Lazy<std::string> fingerprints_[3];
  mutable std::map<const Entry*, Entry> interleaved_;  // Under BriefMutex.
};

}  // namespace ckpt

#endif  // CC_CHECKPOINT_CHECKPOINT_H_
