#ifndef CC_LITERAL_WRITER_H_
#define CC_LITERAL_WRITER_H_

// XLA's text literal:
//
//   f32[2,2]
//   (0, 0): 3.14
//   (0, 1): 2.17
//   ...

#include <string_view>

#include "absl/functional/function_ref.h"
#include "cc/read/tensor_stream.h"

namespace ckpt {

// Streams the text to `write`, formatting it on all threads.
Status FormatLiteral(const TensorStream& tensor, const Workers& workers,
                     absl::FunctionRef<Status(std::string_view)> write);

// Writes it to a file, whole or not at all.
Status WriteLiteral(std::string_view path, const TensorStream& tensor,
                    const Workers& workers);

// "(1, 2)": the coordinates of a cell, from its row-major position.
std::string CellName(const Dims& shape, int64_t cell);

}  // namespace ckpt

#endif  // CC_LITERAL_WRITER_H_
