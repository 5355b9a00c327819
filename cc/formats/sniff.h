#ifndef CC_FORMATS_SNIFF_H_
#define CC_FORMATS_SNIFF_H_

#include "cc/io/file.h"

namespace ckpt {

enum class FileKind { kV1, kSafetensors, kStateFile };

// Tells a file's kind from its contents. InvalidArgument, with advice, for the
// formats of Keras and PyTorch; DataLoss for anything else.
StatusOr<FileKind> Sniff(const File& file);

}  // namespace ckpt

#endif  // CC_FORMATS_SNIFF_H_
