#ifndef CC_CATALOG_FINGERPRINT_H_
#define CC_CATALOG_FINGERPRINT_H_

#include <string>

#include "cc/catalog/catalog.h"

namespace ckpt {

// All hash names, types, shapes and stored checksums, so they agree on a whole
// V2 checkpoint. They differ in what a file of another format adds. Users store
// fingerprints, so no recipe may ever change.
enum class FingerprintRecipe {
  // 1: its size, and up to 64 MiB its CRC32C. A larger file adds the second in
  // which it was modified instead.
  kTimeOfChange,
  // 2: a larger file adds 256 evenly spaced blocks, and both ends of each
  // piece.
  kSamples,
  // 3: its size and its CRC32C, or for an archive those of its members.
  kEveryByte,
};

StatusOr<std::string> FingerprintOf(const Catalog& catalog,
                                    FingerprintRecipe recipe,
                                    const Workers& workers = {});

// That of one tensor. Where its own checksums can stand for it, its name and
// the rest of the catalog do not count. Otherwise `whole` gives that one's.
StatusOr<std::string> FingerprintOf(
    const Catalog& catalog, const Entry& entry, FingerprintRecipe recipe,
    absl::FunctionRef<StatusOr<std::string>()> whole, const Workers& workers);

}  // namespace ckpt

#endif  // CC_CATALOG_FINGERPRINT_H_
