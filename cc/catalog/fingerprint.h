#ifndef CC_CATALOG_FINGERPRINT_H_
#define CC_CATALOG_FINGERPRINT_H_

#include <string>

#include "cc/catalog/catalog.h"

namespace ckpt {

// Hashes names, types, shapes and stored checksums. A file without checksums
// adds its contents up to 64 MiB, and its size and time of change past that.
StatusOr<std::string> FingerprintOf(const Catalog& catalog);

}  // namespace ckpt

#endif  // CC_CATALOG_FINGERPRINT_H_
