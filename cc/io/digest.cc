#include "cc/io/digest.h"

#include "cc/base/crc32c.h"
#include "cc/io/checksum_pass.h"
#include "cc/io/file.h"
#include "cc/io/remembered.h"
#include "tensorflow/core/platform/fingerprint.h"

namespace ckpt {
namespace {

constexpr uint64_t kNoRevision = 2;

// 0 for what is not remembered.
uint64_t KeyOf(uint64_t stamp, const Region& region) {
  if (stamp == 0 || region.size < Digest::kRememberedBytes) return 0;
  for (const uint64_t field :
       {region.offset, region.size, uint64_t{region.kind}})
    stamp = tsl::FingerprintCat64(stamp, field);
  return stamp;
}

void Remember(uint64_t stamp, const Region& region, uint32_t crc) {
  if (const uint64_t key = KeyOf(stamp, region)) RememberChecksum(key, crc);
}

// Runs `attempt` until the file has stood still throughout.
Status AtOneRevision(const File& file,
                     absl::FunctionRef<Status(const Revision&)> attempt) {
  TF_ASSIGN_OR_RETURN(Revision before, file.CurrentRevision());
  for (int attempts = 0; attempts < 3; ++attempts) {
    const Status status = attempt(before);
    if (absl::IsCancelled(status)) return status;
    TF_ASSIGN_OR_RETURN(const Revision after, file.CurrentRevision());
    if (std::exchange(before, after) == after) return status;
  }
  return file.Changed();
}

}  // namespace

Digest::Digest(const File& file, Region region)
    : file_(file),
      region_(std::move(region)),
      passed_at_(ChecksFirstUse() ? kNoRevision : 0),
      failed_at_(kNoRevision),
      expected_(region_.stored ? *region_.stored : int64_t{-1}) {}

// With nothing to compare, a pass only lets a later change of times be told
// from one of bytes. That is not worth a download.
bool Digest::ChecksFirstUse() const {
  return file_.verifies() && (region_.stored || !file_.remote());
}

std::optional<uint32_t> Digest::Recall(uint64_t stamp) const {
  const uint64_t key = KeyOf(stamp, region_);
  return key != 0 ? RecallChecksum(key) : std::nullopt;
}

std::optional<uint32_t> Digest::Expected() const {
  if (expected_ >= 0) return expected_;
  const std::optional<uint32_t> recalled = Recall(file_.stamp());
  if (recalled) expected_ = *recalled;
  return recalled;
}

void Digest::Vouch(uint64_t stamp, const Region& region) {
  Remember(stamp, region, *region.stored);
}

Status Digest::Mismatch(uint32_t crc, const Revision& revision) const {
  if (revision.id != 0 || !region_.stored) return file_.Changed();
  return DataLoss(
      region_.name.empty()
          ? absl::StrCat("the ", region_.size, " bytes at offset ",
                         region_.offset, " of ", Quote(file_.path()), " have")
          : absl::StrCat("the member ", Quote(region_.name), " of ",
                         Quote(file_.path()), " has"),
      " checksum ", absl::Hex(crc), ", expected ", absl::Hex(*region_.stored),
      "; verify=False or --no-verify reads such bytes anyway");
}

Status Digest::Judge(uint32_t crc, const Revision& revision) const {
  int64_t expected = -1;
  const bool right =
      expected_.compare_exchange_strong(expected, crc) || expected == crc;
  // A failed Verify must not stop the reads of a file that does not verify.
  const bool unasked = revision.id == 0 && !file_.verifies();
  passed_at_ = right || unasked ? revision.id : kNoRevision;
  // A wrong one too, since it must push out an earlier right one.
  if (file_.digests().Settled(revision)) Remember(revision.stamp, region_, crc);
  return right ? OkStatus() : Mismatch(crc, revision);
}

// The caller makes sure that the revision has not moved if this succeeds.
Status Digest::Pass(const Revision& revision, bool recalls,
                    const Workers& workers, Measure measure) const {
  TF_RETURN_IF_ERROR(passing_.Take([&] { return workers.CheckStop(); }));
  const std::lock_guard turn(passing_, std::adopt_lock);
  const bool lasts = file_.digests().Settled(revision);
  if (const std::optional<uint32_t> expected = Expected();
      recalls && expected) {
    if (passed_at_ == revision.id) return OkStatus();
    if (failed_at_ == revision.id) return Mismatch(wrong_, revision);
    if (lasts && Recall(revision.stamp) == expected) {
      passed_at_ = revision.id;
      return OkStatus();
    }
  }
  TF_ASSIGN_OR_RETURN(const uint32_t crc, measure());
  TF_ASSIGN_OR_RETURN(const Revision after, file_.CurrentRevision());
  if (after.id != revision.id) return file_.Changed();
  const Status verdict = Judge(crc, revision);
  wrong_ = crc;
  failed_at_ = verdict.ok() ? kNoRevision : revision.id;
  return verdict;
}

// Nothing says what these bytes were before the file changed. They still count
// if all that was seen of the file is the same, and that includes them or else
// only the file's status has moved.
Status Digest::CheckWitnesses(const Revision& revision,
                              const Workers& workers) const {
  std::vector<const Digest*> witnesses;
  for (const Digest* other : file_.digests().All()) {
    const Region& around = other->region_;
    if (other->expected_ < 0) continue;
    if (around.offset <= region_.offset &&
        region_.offset + region_.size <= around.offset + around.size)
      return other->Check(revision, workers);
    witnesses.push_back(other);
  }
  if (revision.modified) return file_.Changed();
  for (const Digest* witness : witnesses)
    TF_RETURN_IF_ERROR(witness->Check(revision, workers));
  return OkStatus();
}

Status Digest::Check(const Revision& revision, const Workers& workers) const {
  if (passed_at_ == revision.id) return OkStatus();
  if (revision.id != 0 && !Expected()) {
    TF_RETURN_IF_ERROR(CheckWitnesses(revision, workers));
    if (!ChecksFirstUse()) {
      passed_at_ = revision.id;
      return OkStatus();
    }
  }
  return Pass(revision, /*recalls=*/true, workers, [&] {
    return ChecksumOf(file_, region_, /*explains=*/true, workers);
  });
}

Status Digest::ReadRegions(absl::Span<const Digest* const> digests,
                           bool needs_mapping, const Workers& workers,
                           Action read) {
  const File& file = digests[0]->file_;
  return AtOneRevision(file, [&](const Revision& revision) {
    if (needs_mapping && revision.mapping_lost) return file.Changed();
    for (const Digest* digest : digests)
      TF_RETURN_IF_ERROR(digest->Check(revision, workers));
    return read();
  });
}

Status Digest::Read(const Workers& workers, Action read) const {
  if (const uint64_t passed = passed_at_; file_.remote() &&
                                          passed != kNoRevision &&
                                          passed == file_.digests().accepted_)
    return ReadPart(workers, read);
  return ReadRegions({this}, /*needs_mapping=*/false, workers, read);
}

Status Digest::ReadMapped(absl::Span<const Digest* const> digests,
                          const Workers& workers, Action read) {
  return ReadRegions(digests, /*needs_mapping=*/true, workers, read);
}

std::optional<Revision> Digest::PassedRevision() const {
  const StatusOr<Revision> revision = file_.CurrentRevision();
  if (revision.ok() && revision->id == passed_at_) return *revision;
  return std::nullopt;
}

Status Digest::Check(const Workers& workers) const {
  return Read(workers, [] { return OkStatus(); });
}

Status Digest::CheckFirstUse(const Workers& workers) const {
  return passed_at_ != kNoRevision ? OkStatus() : Check(workers);
}

bool Digest::WantsWholeReads() const {
  return ChecksFirstUse() && region_.kind != Region::kZipCrc &&
         (region_.stored || passed_at_ != 0);
}

Status Digest::ReadPart(const Workers& workers, Action read) const {
  Digests& all = file_.digests();
  if (file_.remote() && all.accepted_ != kNoRevision) {
    // A look at a remote file is a request, so an op makes one, at its end.
    const Status status = read();
    if (IsPassing(status)) return status;
    TF_RETURN_IF_ERROR(
        workers.CheckOnce(&all, [held = file_.shared_from_this(), workers] {
          return held->digests().CheckRemoteFile(workers);
        }));
    return status;
  }
  return AtOneRevision(file_, [&](const Revision& revision) {
    if (revision.id != 0) TF_RETURN_IF_ERROR(Check(revision, workers));
    if (passed_at_ != revision.id) all.Settled(revision);
    return read();
  });
}

Status Digest::Conclude(uint32_t crc) const {
  if (passed_at_ != kNoRevision && expected_ == crc) return OkStatus();
  Revision revision{file_.digests().accepted_};
  if (!file_.remote()) {
    TF_ASSIGN_OR_RETURN(revision, file_.CurrentRevision());
  } else if (revision.id == 0) {
    revision.stamp = file_.stamp();
  }
  // Parts from before a change say nothing of the bytes that are there now.
  if (revision.id == 0) return Judge(crc, revision);
  int64_t expected = -1;
  return expected_.compare_exchange_strong(expected, crc) || expected == crc
             ? OkStatus()
             : file_.Changed();
}

Status Digest::Verify(const Workers& workers) const {
  return AtOneRevision(file_, [&](const Revision& revision) {
    if (revision.id != 0 && !Expected())
      TF_RETURN_IF_ERROR(CheckWitnesses(revision, workers));
    return Pass(revision, /*recalls=*/false, workers, [&] {
      return ChecksumOf(file_, region_, /*explains=*/false, workers);
    });
  });
}

StatusOr<uint32_t> Digest::Value(const Workers& workers,
                                 absl::Span<const Digest* const> parts) const {
  const auto join_parts = [&]() -> StatusOr<uint32_t> {
    uint32_t crc = 0;
    uint64_t at = region_.offset;
    const auto add_gap = [&](uint64_t end) -> Status {
      TF_ASSIGN_OR_RETURN(
          const uint32_t gap,
          ChecksumOf(file_, {at, end - at}, /*explains=*/true, workers));
      crc = ConcatCrc(crc, gap, end - at);
      return OkStatus();
    };
    for (const Digest* part : parts) {
      if (part->region_.offset < at) continue;
      TF_RETURN_IF_ERROR(add_gap(part->region_.offset));
      TF_ASSIGN_OR_RETURN(const uint32_t value, part->Value(workers));
      crc = ConcatCrc(crc, value, part->region_.size);
      at = part->region_.offset + part->region_.size;
    }
    TF_RETURN_IF_ERROR(add_gap(region_.offset + region_.size));
    return crc;
  };
  if (const std::optional<uint32_t> known = Expected()) return *known;
  TF_RETURN_IF_ERROR(AtOneRevision(file_, [&](const Revision& revision) {
    if (revision.id != 0) TF_RETURN_IF_ERROR(CheckWitnesses(revision, workers));
    return Pass(revision, /*recalls=*/true, workers, join_parts);
  }));
  return expected_.load();
}

const Digest& Digests::Of(Region region) {
  const auto key =
      std::tuple(region.offset, region.size, int{region.kind}, region.stored);
  const std::lock_guard lock(BriefMutex());
  return digests_.try_emplace(key, file_, std::move(region)).first->second;
}

std::vector<const Digest*> Digests::All() {
  std::vector<const Digest*> all;
  const std::lock_guard lock(BriefMutex());
  for (const auto& [key, digest] : digests_) all.push_back(&digest);
  return all;
}

bool Digests::Settled(const Revision& revision) {
  if (const std::lock_guard lock(BriefMutex());
      settled_ && settled_->first == revision.id)
    return settled_->second;
  const bool lasts = file_.Settle();
  const std::lock_guard lock(BriefMutex());
  settled_.emplace(revision.id, lasts);
  return lasts;
}

Status Digests::CheckRemoteFile(const Workers& workers) {
  TF_ASSIGN_OR_RETURN(const Revision now, file_.CurrentRevision());
  if (now.id == accepted_) return OkStatus();
  // Until all pass, reads look at the file before they start too.
  accepted_ = kNoRevision;
  for (const Digest* digest : All()) {
    if (digest->passed_at_ != kNoRevision || digest->wrong_ >= 0)
      TF_RETURN_IF_ERROR(digest->Check(now, workers));
  }
  accepted_ = now.id;
  return OkStatus();
}

void Digests::RememberAgain() {
  if (!file_.Settle()) return;
  const StatusOr<Revision> now = file_.CurrentRevision();
  for (const Digest* digest : All()) {
    const bool checked = digest->ChecksFirstUse() && digest->expected_ >= 0;
    // A checksum of its own that was only recalled holds for revision 0.
    if (now.ok() && checked &&
        (digest->passed_at_ == now->id ||
         (now->id == 0 && !digest->region_.stored && digest->wrong_ < 0)))
      Remember(now->stamp, digest->region_, digest->expected_);
  }
}

}  // namespace ckpt
