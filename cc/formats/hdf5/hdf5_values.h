// HDF5's types and shapes, and the datasets and attributes that have them.
#ifndef CC_FORMATS_HDF5_HDF5_VALUES_H_
#define CC_FORMATS_HDF5_HDF5_VALUES_H_

#include <string>
#include <vector>

#include "cc/formats/hdf5/hdf5_file.h"

namespace ckpt {

// The strings of an object's attribute. Empty if it has none, or other values.
StatusOr<std::vector<std::string>> Hdf5TextAttribute(
    Hdf5File& file, const std::vector<Hdf5Message>& header,
    std::string_view name);

// Fills in the entry of the dataset with this header.
Status ReadHdf5Dataset(Hdf5File& file, const std::vector<Hdf5Message>& header,
                       Entry& entry);

}  // namespace ckpt

#endif  // CC_FORMATS_HDF5_HDF5_VALUES_H_
