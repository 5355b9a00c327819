#ifndef CC_FORMATS_SAFETENSORS_SAFETENSORS_WRITER_H_
#define CC_FORMATS_SAFETENSORS_SAFETENSORS_WRITER_H_

#include "cc/formats/writer.h"

namespace ckpt {

Status WriteSafetensors(std::string_view path,
                        std::vector<TensorStream> tensors,
                        const Metadata& metadata);

// The header comes first and lists every tensor, so this keeps them in a
// scratch file until the end.
StatusOr<std::unique_ptr<CheckpointWriter>> NewSafetensorsWriter(
    std::string_view path, const Metadata& metadata);

}  // namespace ckpt

#endif  // CC_FORMATS_SAFETENSORS_SAFETENSORS_WRITER_H_
