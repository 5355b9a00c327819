#ifndef CC_CATALOG_CATALOG_H_
#define CC_CATALOG_CATALOG_H_

#include <string_view>
#include <vector>

#include "cc/catalog/entry.h"

namespace ckpt {

// What a format reads at open: every tensor, and where it is stored.
struct Catalog {
  // By stored key alone. Null where there is none.
  const Entry* FindKey(std::string_view key) const;

  // Validated, and sorted by name.
  std::vector<Entry> entries;
  // Files whose contents no piece's checksum stands for.
  std::vector<FilePtr> files_without_checksums;
};

}  // namespace ckpt

#endif  // CC_CATALOG_CATALOG_H_
