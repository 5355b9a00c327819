#ifndef CC_CATALOG_CATALOG_H_
#define CC_CATALOG_CATALOG_H_

#include <map>
#include <string_view>
#include <vector>

#include "cc/catalog/entry.h"
#include "cc/catalog/packed_layout.h"
#include "cc/io/zip.h"

namespace ckpt {

// Text that a file carries beside its tensors, as safetensors has it.
using Metadata = std::map<std::string, std::string>;

// What a format reads at open: every tensor, and where it is stored.
struct Catalog {
  // By stored key alone. Null where there is none.
  const Entry* FindKey(std::string_view key) const;

  // Validated, and sorted by name.
  std::vector<Entry> entries;
  // Files whose contents no piece's checksum stands for.
  std::vector<FilePtr> files_without_checksums;
  // Set for a packed table.
  std::shared_ptr<PackedLayout> packed;
  // Every member of its archives, where those have checksums.
  ZipMembers members;
  // Pairs of a key and another name for it. A key's first is its own name.
  std::vector<std::pair<std::string, std::string>> aliases;
  Metadata metadata;
};

}  // namespace ckpt

#endif  // CC_CATALOG_CATALOG_H_
