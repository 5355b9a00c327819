#include "cc/formats/hdf5/layer_names.h"

#include "absl/strings/ascii.h"
#include "cc/formats/json_object.h"

namespace ckpt {
namespace {

// Keras's own rule, by which "Conv2DTranspose" is "conv2d_transpose".
std::string SnakeCase(const std::string& name) {
  std::string snake;
  for (size_t i = 0; i < name.size(); ++i) {
    if (i > 0 && absl::ascii_isupper(name[i]) &&
        (absl::ascii_islower(name[i - 1]) || absl::ascii_islower(name[i + 1])))
      snake += '_';
    snake += absl::ascii_tolower(name[i]);
  }
  return snake;
}

const Json::Value& MemberOf(const Json::Value& object, const char* key) {
  return object.isObject() ? object[key] : Json::Value::nullSingleton();
}

// Keras names a layer's group by its class, and counts repeats.
void AddLayerNames(const Json::Value& model, const std::string& group,
                   LayerNames& names) {
  const Json::Value& kind = MemberOf(model, "class_name");
  if (kind != "Functional" && kind != "Sequential") return;
  std::map<std::string, int> counts;
  for (const Json::Value& layer :
       MemberOf(MemberOf(model, "config"), "layers")) {
    const Json::Value &type = MemberOf(layer, "class_name"),
                      &name = MemberOf(MemberOf(layer, "config"), "name");
    if (!type.isString() || type.asString().size() > 255) return;
    std::string inner = group + "layers/" + SnakeCase(type.asString());
    if (const int earlier = counts[inner]++; earlier > 0)
      absl::StrAppend(&inner, "_", earlier);
    if (name.isString()) names[inner + "/vars"] = name.asString();
    AddLayerNames(layer, inner + "/", names);
  }
}

}  // namespace

LayerNames LayerNamesInConfig(const File& config) {
  LayerNames names;
  if (const auto model = ReadJsonObject(config, 0, config.size()); model.ok())
    AddLayerNames(*model, "", names);
  return names;
}

}  // namespace ckpt
