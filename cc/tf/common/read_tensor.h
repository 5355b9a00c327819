#ifndef CC_TF_COMMON_READ_TENSOR_H_
#define CC_TF_COMMON_READ_TENSOR_H_

#include "cc/tf/common/kernel.h"

namespace ckpt {

// A new tensor of `dtype`, which read(out) fills with elements of `entry` as
// the planner gives them. Numbers are then cast, and variants decoded. Check
// first that the entry can serve that shape.
StatusOr<Tensor> ReadAs(const Entry& entry, DataType dtype,
                        absl::Span<const int64_t> shape, const Workers& workers,
                        absl::FunctionRef<Status(void*)> read);

}  // namespace ckpt

#endif  // CC_TF_COMMON_READ_TENSOR_H_
