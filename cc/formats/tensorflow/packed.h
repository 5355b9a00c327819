#ifndef CC_FORMATS_TENSORFLOW_PACKED_H_
#define CC_FORMATS_TENSORFLOW_PACKED_H_

#include "cc/catalog/catalog.h"

namespace ckpt {

// If a V2 checkpoint is a packed table, sets `catalog.packed`, and leaves only
// "keys" and "values" among its entries.
Status ShowAsPackedTable(Catalog& catalog);

}  // namespace ckpt

#endif  // CC_FORMATS_TENSORFLOW_PACKED_H_
