#ifndef CC_TF_TABLE_FILL_TABLE_H_
#define CC_TF_TABLE_FILL_TABLE_H_

#include "cc/tf/table/table_resource.h"

namespace ckpt {

// Fills the table behind input 0, ours or stock's, with what `read` returns,
// under the op's `on_duplicate`. A table that is filled already is left alone.
Status FillTable(OpKernelContext* ctx, DataType key_dtype, DataType value_dtype,
                 ReadContents read);

// A recipe that runs this same op again, on constant copies of its inputs.
// `source` stands in for input 1, if set.
AddInitializer Replay(OpKernelContext* ctx, AddValue source,
                      const tensorflow::AttrValueMap& changed_attrs = {});

}  // namespace ckpt

#endif  // CC_TF_TABLE_FILL_TABLE_H_
