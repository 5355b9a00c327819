#ifndef CC_FORMATS_TENSORFLOW_V2_WRITER_H_
#define CC_FORMATS_TENSORFLOW_V2_WRITER_H_

#include <string_view>
#include <vector>

#include "cc/formats/writer.h"

namespace ckpt {

// Writes a V2 checkpoint of one shard in bounded memory. At every instant the
// prefix opens as what it held before, or as the whole of this.
// Entries are aligned and never sliced, so stock TensorFlow reads every dtype.
// They are written in the order of their names.
Status WriteBundle(std::string_view prefix, std::vector<TensorStream> tensors);

StatusOr<std::unique_ptr<CheckpointWriter>> NewBundleWriter(
    std::string_view prefix);

}  // namespace ckpt

#endif  // CC_FORMATS_TENSORFLOW_V2_WRITER_H_
