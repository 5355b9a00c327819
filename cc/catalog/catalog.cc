#include "cc/catalog/catalog.h"

#include <algorithm>

namespace ckpt {

const Entry* Catalog::FindKey(std::string_view key) const {
  const auto found = std::partition_point(
      entries.begin(), entries.end(),
      [&](const Entry& entry) { return entry.name < key; });
  return found != entries.end() && found->name == key ? &*found : nullptr;
}

}  // namespace ckpt
