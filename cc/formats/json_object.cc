#include "cc/formats/json_object.h"

#include <memory>

#include "cc/catalog/limits.h"
#include "cc/io/ranges.h"

namespace ckpt {
namespace {

// TensorFlow's JsonCpp is built without exceptions, so it aborts on deep
// nesting; and it spends some 100 bytes on every value.
class Outline {
 public:
  // Takes the next character of the text.
  Status Add(char c) {
    ++position_;
    if (std::exchange(escaped_, false)) return OkStatus();
    if (c == '"') {
      quoted_ = !quoted_;
    } else if (quoted_) {
      escaped_ = c == '\\';
    } else if (c == '/' || c == '\0') {
      // JsonCpp would skip a comment, or take a NUL for the end.
      return DataLoss("its JSON has a stray character at byte ", position_ - 1);
    } else {
      depth_ += (c == '[' || c == '{') - (c == ']' || c == '}');
      values_ += c == ',';
      if (depth_ > kMaxDepth)
        return PastLimit("its JSON nests past the limit of ", kMaxDepth,
                         " levels");
      if (values_ > kMaxValues)
        return PastLimit("its JSON passes the limit of ", kMaxValues,
                         " values");
    }
    return OkStatus();
  }

  bool among_members() const { return !quoted_ && depth_ == 1; }

 private:
  int64_t position_ = 0, depth_ = 0, values_ = 0;
  bool quoted_ = false, escaped_ = false;
};

StatusOr<Json::Value> ParseObject(std::string_view json) {
  if (!IsUtf8(json)) return DataLoss("its JSON is not UTF-8");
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

// Cuts the object at the first comma between members after `part_bytes`.
Status ParseInParts(const File& file, uint64_t offset, uint64_t size,
                    size_t part_bytes,
                    absl::FunctionRef<Status(Json::Value)> visit) {
  if (size > kMaxJsonBytes)
    return PastLimit("its JSON has ", size, " bytes, and the limit is ",
                     kMaxJsonBytes);
  Outline outline;
  std::string part;
  bool cut = false;
  const auto finish_part = [&]() -> Status {
    TF_ASSIGN_OR_RETURN(Json::Value members,
                        ParseObject(std::exchange(part, "{")));
    return cut && members.empty() ? DataLoss("its JSON has a stray comma")
                                  : visit(std::move(members));
  };
  for (uint64_t at = 0; at < size; at += ReadBytes(file)) {
    TF_ASSIGN_OR_RETURN(
        const std::string text,
        file.ReadString(offset + at,
                        std::min<uint64_t>(ReadBytes(file), size - at)));
    for (const char c : text) {
      TF_RETURN_IF_ERROR(outline.Add(c));
      const bool ends =
          c == ',' && part.size() >= part_bytes && outline.among_members();
      part += ends ? '}' : c;
      cut |= ends;
      if (ends) TF_RETURN_IF_ERROR(finish_part());
    }
  }
  return finish_part();
}

}  // namespace

StatusOr<Json::Value> ReadJsonObject(const File& file, uint64_t offset,
                                     uint64_t size) {
  Json::Value root;
  TF_RETURN_IF_ERROR(
      ParseInParts(file, offset, size, SIZE_MAX, [&](Json::Value whole) {
        root = std::move(whole);
        return OkStatus();
      }));
  return root;
}

Status VisitJsonObject(const File& file, uint64_t offset, uint64_t size,
                       absl::FunctionRef<Status(const Json::Value&)> visit) {
  return ParseInParts(file, offset, size, 16 << 10, visit);
}

}  // namespace ckpt
