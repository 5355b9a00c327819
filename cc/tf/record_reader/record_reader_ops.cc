#include "cc/tf/common/shape_functions.h"

namespace ckpt {

// A ReaderInterface for ReaderReadV2 and its siblings. A record is a tensor, or
// with `tensor` set, one row of that tensor.
REGISTER_OP("Ckpt>RecordReader")
    .Output("reader_handle: resource")
    .Attr("tensor: string = ''")
    .Attr("container: string = ''")
    .Attr("shared_name: string = ''")
    .SetIsStateful()
    .SetShapeFn(AllScalars);

}  // namespace ckpt
