#ifndef CC_FORMATS_JSON_OBJECT_H_
#define CC_FORMATS_JSON_OBJECT_H_

#include <cstdint>

#include "cc/io/file.h"
#include "include/json/json.h"

namespace ckpt {

// Parses a range of a file as one strict JSON object without repeated keys.
StatusOr<Json::Value> ReadJsonObject(const File& file, uint64_t offset,
                                     uint64_t size);

}  // namespace ckpt

#endif  // CC_FORMATS_JSON_OBJECT_H_
