#ifndef CC_FORMATS_SAFETENSORS_SAFETENSORS_H_
#define CC_FORMATS_SAFETENSORS_SAFETENSORS_H_

// A safetensors file:
//
//   u64-N  N-bytes-of-JSON  data
//
// The JSON maps each name to its dtype, shape and data_offsets. Nothing has a
// checksum, so the rule that the tensors tile the data is the only guard.

#include "cc/formats/format.h"

namespace ckpt {

inline constexpr Format::Traits kSafetensorsTraits = {
    "safetensors", "a safetensors file", /*has_checksums=*/false};

// Such as "F32". Empty for a type that the format lacks.
std::string_view SafetensorsName(DataType dtype);

StatusOr<Catalog> ReadSafetensors(const FilePtr& file);

}  // namespace ckpt

#endif  // CC_FORMATS_SAFETENSORS_SAFETENSORS_H_
