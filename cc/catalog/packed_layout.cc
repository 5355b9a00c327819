#include "cc/catalog/packed_layout.h"

#include "absl/strings/match.h"

namespace ckpt {

std::vector<int64_t> PackedHeader::Numbers() const {
  std::vector<int64_t> numbers = {kVersion, static_cast<int64_t>(seed),
                                  capacity, values_are_rows + 2 * keys_are_rows,
                                  bits};
  numbers.insert(numbers.end(), row_shape.begin(), row_shape.end());
  return numbers;
}

const Entry* PackedLayout::Part(std::string_view name) const {
  for (const Entry& part : parts) {
    if (part.name == name) return &part;
  }
  return nullptr;
}

std::vector<const Entry*> PackedLayout::SearchParts() const {
  std::vector<const Entry*> found;
  for (const Entry& part : parts) {
    if (absl::StartsWith(part.name, kPackedSearch)) found.push_back(&part);
  }
  return found;
}

}  // namespace ckpt
