#ifndef CC_FORMATS_HDF5_LAYER_NAMES_H_
#define CC_FORMATS_HDF5_LAYER_NAMES_H_

#include <map>
#include <string>

#include "cc/io/file.h"

namespace ckpt {

// From the group that holds a layer's weights to that layer's name.
using LayerNames = std::map<std::string, std::string>;

// Those that a model's config.json shows, for Keras 3.5 and before, whose
// weights carry none. Only Functional and Sequential models list their layers.
LayerNames LayerNamesInConfig(const File& config);

}  // namespace ckpt

#endif  // CC_FORMATS_HDF5_LAYER_NAMES_H_
