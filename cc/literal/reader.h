#ifndef CC_LITERAL_READER_H_
#define CC_LITERAL_READER_H_

#include <string_view>

#include "absl/functional/function_ref.h"
#include "cc/base/workers.h"
#include "cc/catalog/entry.h"

namespace ckpt {

// Reads a text literal of `dtype` into the array that `allocate` returns for
// its shape. Every cell must appear exactly once, in any order.
Status ReadLiteral(std::string_view path, DataType dtype,
                   const Workers& workers,
                   absl::FunctionRef<StatusOr<void*>(const Dims&)> allocate);

}  // namespace ckpt

#endif  // CC_LITERAL_READER_H_
