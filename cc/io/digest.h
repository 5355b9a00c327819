// The one place that knows whether a file's bytes are right, and are the ones
// that we saw.
#ifndef CC_IO_DIGEST_H_
#define CC_IO_DIGEST_H_

#include <atomic>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "absl/types/span.h"
#include "cc/base/fork_safe.h"
#include "cc/base/workers.h"
#include "cc/io/revision.h"

namespace ckpt {

class File;

// Bytes of a file that one checksum stands for.
struct Region {
  enum Kind { kCrc32c, kZipCrc, kBundleStrings };
  // The CRC32C that stands for the first bytes.
  struct Lead {
    uint32_t crc = 0;
    uint64_t bytes = 0;
  };

  uint64_t offset;
  uint64_t size;
  Kind kind = kCrc32c;
  // Without one, the bytes that are seen first count as right.
  std::optional<uint32_t> stored;
  // For messages, if it is a member of an archive.
  std::string name;
  // Set for kBundleStrings.
  std::function<StatusOr<Lead>(const File&)> lead;
};

// What is known of one region. In a file that verifies, its first use checks it
// in one pass, unless some process has done that for this revision of the file.
// In any file, the first use after a change checks it again. Its file owns it.
// Thread-safe, and takes no lock once the region has passed.
class Digest {
 public:
  using Action = absl::FunctionRef<Status()>;

  Digest(const File& file, Region region);

  const Region& region() const { return region_; }

  // Runs `read`, perhaps more than once, and succeeds only if the bytes were
  // right throughout.
  Status Read(const Workers& workers, Action read) const;
  // The same for regions of one file, which are read from its mapping.
  static Status ReadMapped(absl::Span<const Digest* const> digests,
                           const Workers& workers, Action read);
  // The file's revision, if the region has already passed in it.
  std::optional<Revision> PassedRevision() const;
  // A Read of nothing; and the same only if the region has never passed.
  Status Check(const Workers& workers) const;
  Status CheckFirstUse(const Workers& workers) const;

  // A read of the whole region can be the pass, if its results are dropped on
  // an error. It runs each part through ReadPart, and ends with Conclude.
  bool WantsWholeReads() const;
  Status ReadPart(const Workers& workers, Action read) const;
  Status Conclude(uint32_t crc) const;

  // Reads and checks the bytes now, whatever is known.
  Status Verify(const Workers& workers) const;

  // The checksum of the bytes as they were when the file was opened. `parts` of
  // the region, in ascending order, share its pass.
  StatusOr<uint32_t> Value(const Workers& workers,
                           absl::Span<const Digest* const> parts = {}) const;

  // For a writer: the file with this Revision::stamp holds `region.stored`.
  static void Vouch(uint64_t stamp, const Region& region);

  // Smaller regions take less time to check than to recall.
  static constexpr uint64_t kRememberedBytes = 1 << 20;

 private:
  friend class Digests;
  using Measure = absl::FunctionRef<StatusOr<uint32_t>()>;

  static Status ReadRegions(absl::Span<const Digest* const> digests,
                            bool needs_mapping, const Workers& workers,
                            Action read);
  bool ChecksFirstUse() const;
  std::optional<uint32_t> Expected() const;
  std::optional<uint32_t> Recall(uint64_t stamp) const;
  Status Check(const Revision& revision, const Workers& workers) const;
  Status CheckWitnesses(const Revision& revision, const Workers& workers) const;
  Status Pass(const Revision& revision, bool recalls, const Workers& workers,
              Measure measure) const;
  Status Judge(uint32_t crc, const Revision& revision) const;
  Status Mismatch(uint32_t crc, const Revision& revision) const;

  const File& file_;
  const Region region_;
  mutable Turn passing_;
  // Ids of revisions, or an even number for none.
  mutable std::atomic<uint64_t> passed_at_, failed_at_;
  // Checksums, or -1: the one that counts as right, and the last wrong one.
  mutable std::atomic<int64_t> expected_, wrong_{-1};
};

// Those of one file. Thread-safe.
class Digests {
 public:
  explicit Digests(const File& file) : file_(file) {}

  const Digest& Of(Region region);

  // Remembers what has passed once more, after a new link to the file has
  // changed its stamp.
  void RememberAgain();

 private:
  friend class Digest;

  std::vector<const Digest*> All();
  // Calls File::Settle once for each revision.
  bool Settled(const Revision& revision);
  Status CheckRemoteFile(const Workers& workers);

  const File& file_;
  // Under BriefMutex.
  std::map<std::tuple<uint64_t, uint64_t, int, std::optional<uint32_t>>, Digest>
      digests_;
  std::optional<std::pair<uint64_t, bool>> settled_;
  // For a remote file: the revision in which all that are in use have passed.
  std::atomic<uint64_t> accepted_{0};
};

}  // namespace ckpt

#endif  // CC_IO_DIGEST_H_
