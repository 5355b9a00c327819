#include "cc/text/json_vocabulary.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "cc/formats/json_object.h"

namespace ckpt {
namespace {

using TokenIds = absl::flat_hash_map<std::string, int64_t>;

std::string_view WithoutJsonPadding(std::string_view text) {
  return absl::StripLeadingAsciiWhitespace(
      absl::StripPrefix(text, "\xEF\xBB\xBF"));
}

// An object from token to id, or a list of tokens, each alone or with a score.
Status AddJsonTokens(const Json::Value& vocab, bool may_repeat, TokenIds& ids) {
  for (auto item = vocab.begin(); item != vocab.end(); ++item) {
    if (vocab.isObject()) {
      if (item->type() == Json::realValue || !item->isInt64() ||
          item->asInt64() < 0 || item->asInt64() > int64_t{1} << 60)
        return InvalidArgument(
            "the value of ", Quote(item.name()),
            " is not a row number, so this is no map from tokens to ids");
      ids[item.name()] = item->asInt64();
      continue;
    }
    const Json::Value& token = item->isArray() && item->size() == 2 &&
                                       (*item)[1].isDouble() && may_repeat
                                   ? (*item)[0]
                                   : *item;
    if (!token.isString())
      return InvalidArgument("item ", item.index(),
                             " of its list is not a token");
    if (!ids.insert_or_assign(token.asString(), item.index()).second &&
        !may_repeat)
      return InvalidArgument("its list has ", Quote(token.asString()),
                             " twice");
  }
  return OkStatus();
}

// Like the tokenizers package, numbers added tokens after the model's own,
// whatever ids the file states.
Status AddTokenizerTokens(const Json::Value& root, TokenIds& ids) {
  const Json::Value& vocab = root["model"]["vocab"];
  if (!vocab.isObject() && !vocab.isArray())
    return InvalidArgument("its model has no vocab");
  TF_RETURN_IF_ERROR(AddJsonTokens(vocab, /*may_repeat=*/true, ids));
  int64_t next = vocab.size();
  for (const Json::Value& added : root["added_tokens"]) {
    if (!added.isObject() || !added["content"].isString())
      return InvalidArgument("one of its added_tokens has no content");
    if (added["content"].asString().empty()) continue;
    next += ids.try_emplace(added["content"].asString(), next).second;
  }
  return OkStatus();
}

}  // namespace

bool IsJsonVocabulary(std::string_view path, std::string_view start) {
  start = WithoutJsonPadding(start);
  const bool named = absl::EndsWithIgnoreCase(
      absl::StripSuffix(absl::StripSuffix(path, ".gz"), ".zip"), ".json");
  // A comment above the object makes it bad JSON, not a list of lines.
  if (named)
    return absl::StartsWith(start, "{") || absl::StartsWith(start, "[") ||
           absl::StrContains(start, "\n{");
  if (!absl::ConsumePrefix(&start, "{")) return false;
  start = absl::StripLeadingAsciiWhitespace(start);
  const std::string_view line = start.substr(0, start.find('\n'));
  return absl::StartsWith(line, "\"") &&
         absl::StrContains(line.substr(1), "\":");
}

Status ReadJsonVocabulary(const std::string& path, std::string_view text,
                          TokenList& tokens) {
  text = WithoutJsonPadding(text);
  const bool listed = absl::StartsWith(text, "[");
  const FilePtr file = MemoryFile(
      path, listed ? absl::StrCat("{\"\":", text, "}") : std::string(text));
  const StatusOr<Json::Value> root = ReadJsonObject(*file, 0, file->size());
  if (!root.ok())
    return WithContext(absl::IsDataLoss(root.status())
                           ? InvalidArgument(root.status().message())
                           : root.status(),
                       Quote(path));
  TokenIds ids;
  TF_RETURN_IF_ERROR(WithContext(
      (*root)["model"].isObject() ? AddTokenizerTokens(*root, ids)
                                  : AddJsonTokens(listed ? (*root)[""] : *root,
                                                  /*may_repeat=*/false, ids),
      Quote(path)));
  std::vector<std::pair<int64_t, std::string_view>> in_order;
  for (const auto& [token, id] : ids) in_order.emplace_back(id, token);
  std::sort(in_order.begin(), in_order.end());
  for (const auto& [id, token] : in_order)
    TF_RETURN_IF_ERROR(tokens.Add(token, id, id));
  return OkStatus();
}

}  // namespace ckpt
