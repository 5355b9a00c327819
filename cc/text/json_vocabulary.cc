#include "cc/text/json_vocabulary.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "cc/formats/json_object.h"
#include "cc/text/text_kind.h"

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
// whatever ids the file states. Returns what it has for unknown tokens.
StatusOr<Json::Value> AddTokenizerTokens(const Json::Value& root,
                                         TokenIds& ids) {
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
  const Json::Value& id = root["model"]["unk_id"];
  if (!id.isUInt() || !vocab.isArray()) return root["model"]["unk_token"];
  const Json::Value& piece = vocab[id.asUInt()];
  return piece.isArray() ? piece[0] : piece;
}

// Any kind of value.
StatusOr<Json::Value> ParseJson(std::string_view text) {
  const bool is_object = absl::StartsWith(text, "{");
  const FilePtr file = MemoryFile(
      "", is_object ? std::string(text) : absl::StrCat("{\"\":", text, "}"));
  StatusOr<Json::Value> root = ReadJsonObject(*file, 0, file->size());
  if (absl::IsDataLoss(root.status()))
    return InvalidArgument(root.status().message());
  if (root.ok() && !is_object) return std::move((*root)[""]);
  return root;
}

// To Keras's Tokenizer, a word whose id reaches `num_words` is unknown. Returns
// as AddTokenizerTokens does.
StatusOr<Json::Value> AddKerasWords(const Json::Value& config, TokenIds& ids) {
  if (!config["word_index"].isString())
    return InvalidArgument("its Tokenizer has no word_index");
  TF_ASSIGN_OR_RETURN(const Json::Value words,
                      ParseJson(config["word_index"].asString()));
  TF_RETURN_IF_ERROR(AddJsonTokens(words, /*may_repeat=*/false, ids));
  const Json::Value &most = config["num_words"], &unknown = config["oov_token"];
  if (most.isInt64() && most.asInt64() > 0)
    absl::erase_if(ids, [&](const auto& word) {
      return word.second >= most.asInt64() && unknown != word.first;
    });
  return unknown;
}

StatusOr<Json::Value> AddAnyTokens(std::string_view text, TokenIds& ids) {
  TF_ASSIGN_OR_RETURN(Json::Value parsed, ParseJson(text));
  // People save the text of Tokenizer.to_json with json.dump.
  if (parsed.isString()) {
    TF_ASSIGN_OR_RETURN(parsed, ParseJson(parsed.asString()));
  }
  const Json::Value& root = parsed;
  if (root.isObject() && root["model"].isObject())
    return AddTokenizerTokens(root, ids);
  if (root.isObject() && root["class_name"] == "Tokenizer" &&
      root["config"].isObject())
    return AddKerasWords(root["config"], ids);
  TF_RETURN_IF_ERROR(AddJsonTokens(root, /*may_repeat=*/false, ids));
  // What Keras's get_vocabulary gives, with or without a mask.
  if (root.isArray() && root[root[0] == "" ? 1 : 0] == "[UNK]")
    return Json::Value("[UNK]");
  return Json::Value();
}

}  // namespace

bool IsJsonVocabulary(std::string_view path, std::string_view start) {
  start = WithoutJsonPadding(start);
  if (absl::StartsWith(start, R"("{\"class_name\")")) return true;
  // A comment above the object makes it bad JSON, not a list of lines.
  if (IsNamedLike(path, ".json"))
    return absl::StartsWith(start, "{") || absl::StartsWith(start, "[") ||
           absl::StrContains(start, "\n{");
  if (!absl::ConsumePrefix(&start, "{")) return false;
  start = absl::StripLeadingAsciiWhitespace(start);
  const std::string_view line = start.substr(0, start.find('\n'));
  return absl::StartsWith(line, "\"") &&
         absl::StrContains(line.substr(1), "\":");
}

StatusOr<std::optional<std::string>> ReadJsonVocabulary(const std::string& path,
                                                        std::string_view text,
                                                        TokenList& tokens) {
  TokenIds ids;
  const StatusOr<Json::Value> unknown =
      AddAnyTokens(WithoutJsonPadding(text), ids);
  TF_RETURN_IF_ERROR(WithContext(unknown.status(), Quote(path)));
  std::vector<std::pair<int64_t, std::string_view>> in_order;
  for (const auto& [token, id] : ids) in_order.emplace_back(id, token);
  std::sort(in_order.begin(), in_order.end());
  for (const auto& [id, token] : in_order)
    TF_RETURN_IF_ERROR(tokens.Add(token, id, id));
  if (tokens.holds_strings() && unknown->isString() &&
      ids.contains(unknown->asString()))
    return unknown->asString();
  return std::nullopt;
}

}  // namespace ckpt
