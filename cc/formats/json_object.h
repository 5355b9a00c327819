#ifndef CC_FORMATS_JSON_OBJECT_H_
#define CC_FORMATS_JSON_OBJECT_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "cc/io/file.h"
#include "include/json/json.h"

namespace ckpt {

// Parses a range of a file as one strict JSON object without repeated keys.
StatusOr<Json::Value> ReadJsonObject(const File& file, uint64_t offset,
                                     uint64_t size);

// The same for a large object, in little memory. Calls `visit` with objects
// that hold a few of its members each, so a key may repeat between them.
Status VisitJsonObject(const File& file, uint64_t offset, uint64_t size,
                       absl::FunctionRef<Status(const Json::Value&)> visit);

}  // namespace ckpt

#endif  // CC_FORMATS_JSON_OBJECT_H_
