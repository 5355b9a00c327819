#include "cc/catalog/packed_layout.h"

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

}  // namespace ckpt
