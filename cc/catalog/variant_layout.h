#ifndef CC_CATALOG_VARIANT_LAYOUT_H_
#define CC_CATALOG_VARIANT_LAYOUT_H_

// How a V2 bundle stores each element of a variant tensor:
//
//   varint-length  VariantTensorDataProto  u32-checksum
//
// One checksum runs over every length as a u64, every proto and every stored
// u32. Each u32 is its masked value so far, and the piece's is its last value.

#include <string>
#include <vector>

#include "cc/catalog/entry.h"

namespace ckpt {

// All the serialized elements of a piece. Always verified, since they go on to
// decoders that trust them.
StatusOr<std::vector<tstring>> ReadVariants(const Piece& piece);

void AppendVariant(std::string_view serialized, std::string& out,
                   uint32_t& crc);

}  // namespace ckpt

#endif  // CC_CATALOG_VARIANT_LAYOUT_H_
