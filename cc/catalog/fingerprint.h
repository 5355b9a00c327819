#ifndef CC_CATALOG_FINGERPRINT_H_
#define CC_CATALOG_FINGERPRINT_H_

#include <string>

#include "cc/catalog/catalog.h"

namespace ckpt {

// Both hash names, types, shapes and stored checksums, and the contents of a
// file without checksums up to 64 MiB. They agree unless there is a larger one,
// or a tensor that lacks a slice. Users store fingerprints, so no recipe may
// ever change.
enum class FingerprintRecipe {
  // 1: a larger file adds its size, and the second in which it was modified.
  kTimeOfChange,
  // 2: it adds its size, 256 evenly spaced blocks, and both ends of each piece.
  kSamples,
};

StatusOr<std::string> FingerprintOf(const Catalog& catalog,
                                    FingerprintRecipe recipe);

}  // namespace ckpt

#endif  // CC_CATALOG_FINGERPRINT_H_
