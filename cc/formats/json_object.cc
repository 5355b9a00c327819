#include "cc/formats/json_object.h"

#include <memory>

#include "cc/catalog/limits.h"

namespace ckpt {
namespace {

// TensorFlow's JsonCpp is built without exceptions, so it aborts on deep
// nesting; and it spends some 100 bytes on every value.
Status CheckLimits(std::string_view json) {
  constexpr int64_t kMaxDepth = 100, kMaxValues = 16'000'000;
  int64_t depth = 0, values = 0;
  bool quoted = false;
  for (size_t i = 0; i < json.size(); ++i) {
    const char c = json[i];
    if (c == '"') {
      quoted = !quoted;
    } else if (quoted) {
      i += c == '\\';
    } else if (c == '/' || c == '\0') {
      // JsonCpp would skip a comment, or take a NUL for the end.
      return DataLoss("its JSON has a stray character at byte ", i);
    } else {
      depth += (c == '[' || c == '{') - (c == ']' || c == '}');
      values += c == ',';
      if (depth > kMaxDepth)
        return PastLimit("its JSON nests past the limit of ", kMaxDepth,
                         " levels");
      if (values > kMaxValues)
        return PastLimit("its JSON passes the limit of ", kMaxValues,
                         " values");
    }
  }
  return OkStatus();
}

}  // namespace

StatusOr<Json::Value> ReadJsonObject(const File& file, uint64_t offset,
                                     uint64_t size) {
  if (size > kMaxJsonBytes)
    return PastLimit("its JSON has ", size, " bytes, and the limit is ",
                     kMaxJsonBytes);
  TF_ASSIGN_OR_RETURN(const std::string json, file.ReadString(offset, size));
  if (!IsUtf8(json)) return DataLoss("its JSON is not UTF-8");
  TF_RETURN_IF_ERROR(CheckLimits(json));
  Json::CharReaderBuilder builder;
  Json::CharReaderBuilder::strictMode(&builder.settings_);
  const std::unique_ptr<Json::CharReader> reader(builder.newCharReader());
  Json::Value root;
  std::string errors;
  if (!reader->parse(json.data(), json.data() + json.size(), &root, &errors))
    return DataLoss("its JSON is invalid: ", Quote(errors));
  if (!root.isObject()) return DataLoss("its JSON is not an object");
  return root;
}

}  // namespace ckpt
