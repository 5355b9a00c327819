#ifndef CC_FORMATS_FOREIGN_H_
#define CC_FORMATS_FOREIGN_H_

#include "cc/io/file_head.h"

namespace ckpt {

// InvalidArgument, with what to do, for a healthy file of a kind that we know
// and do not read.
Status RefuseForeign(const FileHead& file);

// The same, but only for a model or a pickle.
Status RefuseForeignModel(const FileHead& file);

}  // namespace ckpt

#endif  // CC_FORMATS_FOREIGN_H_
