// A packed table: a V2 checkpoint of "values", often "keys", and the parts that
// are named here. docs/packed.md describes the layout.
#ifndef CC_CATALOG_PACKED_LAYOUT_H_
#define CC_CATALOG_PACKED_LAYOUT_H_

#include <optional>
#include <vector>

#include "cc/base/fork_safe.h"
#include "cc/catalog/entry.h"

namespace ckpt {

inline constexpr std::string_view kPackedHeader = "_PACKED_TABLE/header";
inline constexpr std::string_view kPackedSlots = "_PACKED_TABLE/slots";
inline constexpr std::string_view kPackedKeyEnds = "_PACKED_TABLE/key_ends";
inline constexpr std::string_view kPackedValueEnds = "_PACKED_TABLE/value_ends";
inline constexpr std::string_view kPackedCodes =
    "_PACKED_TABLE/quantized_values";

// Starts the names of a search index's parts, which cc/search/search_index.h
// knows.
inline constexpr std::string_view kPackedSearch = "_PACKED_TABLE/search/";

// One key, whose row stands for all tokens that the table lacks. It is shown.
inline constexpr std::string_view kOovToken = "oov_token";

// Users store this, as one int64 vector: the version, and then these in order.
struct PackedHeader {
  static constexpr int64_t kVersion = 1;

  std::vector<int64_t> Numbers() const;

  uint64_t seed = 0;
  // How many slots a hash can name. It is 0 without keys.
  int64_t capacity = 0;
  // Whether the value of row r is the number r, so that it need not be read.
  bool values_are_rows = false;
  // Whether the key of row r is the number r, so that the rows serve ids too.
  bool keys_are_rows = false;
  // 0, or the bits of each quantized value.
  int bits = 0;
  Dims row_shape;
};

struct DeltaLayout;
class SearchIndex;

// A delta is shown as a packed table too.
struct PackedLayout {
  // Null where there is none.
  const Entry* Part(std::string_view name) const;
  std::vector<const Entry*> SearchParts() const;

  PackedHeader header;
  std::shared_ptr<const DeltaLayout> delta;
  // The stored tensors that readers do not show.
  std::vector<Entry> parts;
  Lazy<std::shared_ptr<const SearchIndex>> search_index;
};

}  // namespace ckpt

#endif  // CC_CATALOG_PACKED_LAYOUT_H_
