#ifndef CC_TF_SEARCH_SEARCH_INPUTS_H_
#define CC_TF_SEARCH_SEARCH_INPUTS_H_

#include "cc/search/search.h"
#include "cc/table/row_keys.h"
#include "cc/tf/common/kernel.h"

namespace ckpt {

// What an op's CKPT_SEARCH_ARGUMENTS ask for, not yet prepared. Without `keys`,
// they name the rows by number. The result refers to both.
StatusOr<Search> SearchOf(OpKernelContext* ctx, const RowSource& rows,
                          const RowKeys* keys);

}  // namespace ckpt

#endif  // CC_TF_SEARCH_SEARCH_INPUTS_H_
