#include "cc/checkpoint/chain.h"

#include <filesystem>

#include "absl/algorithm/container.h"
#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "cc/checkpoint/delta.h"
#include "cc/io/directory.h"
#include "tsl/platform/fingerprint.h"

namespace ckpt {
namespace {

constexpr std::string_view kKeptPrefix = "base-";
// Format 2 wrote chains of any length.
constexpr int kLongestReadChain = 64;

// A delta has several places to look, each of which may hold a delta. So one
// opening remembers its dead ends, and the searches that it is within.
struct ChainSearch {
  int depth = 0;
  std::map<std::pair<std::string, std::string>, Status> failures;
};

std::string Normalized(const std::string& path) {
  std::error_code error;
  const std::string folder =
      IsLocal(path) ? std::filesystem::canonical(DirectoryOf(path), error) : "";
  return folder.empty() ? path : JoinPath(folder, Basename(path));
}

}  // namespace

int DeltasIn(const Checkpoint& checkpoint) {
  const DeltaLayout* delta = DeltaOf(&checkpoint);
  return delta == nullptr ? 0 : 1 + (delta->base ? DeltasIn(*delta->base) : 0);
}

StatusOr<bool> IsBase(const Checkpoint& checkpoint, const DeltaBase& base,
                      const Workers& workers) {
  return checkpoint.AnyRecipeGives(
      base.identity, [&](FingerprintRecipe recipe) -> StatusOr<std::string> {
        std::string identity;
        for (const std::string& name : {base.keys, base.values}) {
          if (name.empty()) continue;
          TF_ASSIGN_OR_RETURN(const Entry* entry, checkpoint.Find(name));
          TF_ASSIGN_OR_RETURN(const std::string fingerprint,
                              checkpoint.Fingerprint(*entry, recipe, workers));
          identity += fingerprint;
        }
        return identity;
      });
}

StatusOr<CheckpointPtr> OpenAsBase(const std::string& path,
                                   const DeltaBase& base, OpenOptions options,
                                   const Workers& workers) {
  options.fingerprint.clear();
  TF_ASSIGN_OR_RETURN(const CheckpointPtr opened,
                      Checkpoint::Open(path, options, workers));
  TF_ASSIGN_OR_RETURN(const bool same, IsBase(*opened, base, workers));
  if (same) return opened;
  return FailedPrecondition(
      Quote(path), " is different from the base that it was trained on");
}

StatusOr<CheckpointPtr> OpenBase(const std::string& delta,
                                 const DeltaBase& base,
                                 const OpenOptions& options,
                                 const Workers& workers) {
  thread_local ChainSearch search;
  const absl::Cleanup leave = [] {
    if (--search.depth == 0) search.failures.clear();
  };
  if (++search.depth > kLongestReadChain)
    return PastLimit("more than ", kLongestReadChain,
                     " deltas lie over each other");
  Status error;
  std::error_code not_local;
  const std::string target = std::filesystem::canonical(delta, not_local);
  const std::string places[] = {JoinPath(Parent(delta), base.relative_path),
                                base.path, KeptPath(delta, base),
                                target.empty() ? "" : KeptPath(target, base)};
  for (const std::string& place : places) {
    if (place.empty()) continue;
    const std::string path = Normalized(place);
    const auto [known, is_new] = search.failures.try_emplace(
        {path, base.identity},
        FailedPrecondition(Quote(path), " is a delta that lies on itself"));
    if (is_new) {
      const auto opened = OpenAsBase(path, base, options, workers);
      if (opened.ok()) {
        search.failures.erase(known);
        return opened;
      }
      known->second = opened.status();
    }
    const Status& failure = known->second;
    if (absl::IsResourceExhausted(failure) || absl::IsCancelled(failure))
      return failure;
    if (&place <= &places[1] &&
        !(absl::IsNotFound(failure) && absl::IsDataLoss(error)))
      error = failure;
  }
  return WithContext(
      error,
      "it is a delta, and needs its base. If that has moved, "
      "pass it to MutableEmbedding.load as `base`, and save again");
}

std::string KeptFolder(const std::string& delta, const DeltaBase& base) {
  const std::string own = Parent(delta);
  return absl::StrCat(DirectoryOf(IsKeptFolder(own) ? own : delta), kKeptPrefix,
                      absl::Hex(tsl::Fingerprint64(absl::StrCat(
                                    Basename(base.path), "/", base.identity)),
                                absl::kZeroPad16));
}

std::string KeptPath(const std::string& delta, const DeltaBase& base) {
  return JoinPath(KeptFolder(delta, base), Basename(base.path));
}

bool IsKeptFolder(std::string_view path) {
  std::string_view name = Basename(path);
  return absl::ConsumePrefix(&name, kKeptPrefix) && name.size() == 16 &&
         absl::c_all_of(name, absl::ascii_isxdigit);
}

}  // namespace ckpt
