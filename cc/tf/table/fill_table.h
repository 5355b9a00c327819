#ifndef CC_TF_TABLE_FILL_TABLE_H_
#define CC_TF_TABLE_FILL_TABLE_H_

#include "cc/tf/table/refill.h"
#include "cc/tf/table/table_resource.h"

namespace ckpt {

// Fills the table behind input 0, ours or stock's, with what `read` returns,
// under the op's `on_duplicate`. A filled table is left alone, and refuses
// other data. Unless it is known to have come from `origin`, that takes reading
// again.
Status FillTable(OpKernelContext* ctx, DataType key_dtype, DataType value_dtype,
                 const std::optional<Origin>& origin, ReadContents read);

// A recipe that runs this same op again, on constant copies of its inputs.
// `source` stands in for input 1, if set.
AddInitializer Replay(OpKernelContext* ctx, AddValue source,
                      const tensorflow::AttrValueMap& changed_attrs = {});

}  // namespace ckpt

#endif  // CC_TF_TABLE_FILL_TABLE_H_
