#include "cc/text/token_patterns.h"

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "cc/base/number_text.h"

namespace ckpt {
namespace {

bool EveryToken(const Column& tokens, int64_t from,
                bool (*holds)(std::string_view)) {
  if (!tokens.holds_strings() || tokens.size() <= from) return false;
  for (int64_t row = from; row < tokens.size(); ++row) {
    if (!holds(tokens[row])) return false;
  }
  return true;
}

bool IsNumberText(std::string_view text) {
  double number;
  return ParseNumber(text, number);
}

bool HasNumberColumn(std::string_view line) {
  constexpr std::string_view kDelimiters = "\t ,;";
  const size_t first = line.find_first_of(kDelimiters),
               last = line.find_last_of(kDelimiters);
  return first != line.npos && (IsNumberText(line.substr(0, first)) ||
                                IsNumberText(line.substr(last + 1)));
}

}  // namespace

bool AllEndInScores(const Column& tokens) {
  return EveryToken(tokens, 0, [](std::string_view line) {
    const size_t tab = line.rfind('\t');
    return tab != line.npos && IsNumberText(line.substr(tab + 1));
  });
}

int64_t TokensBeforeBlankEnd(const Column& tokens) {
  int64_t count = tokens.size();
  while (tokens.holds_strings() && count > 0 &&
         absl::StripAsciiWhitespace(tokens[count - 1]).empty())
    --count;
  if (count == tokens.size() || tokens[count].size() > 1) return count;
  int64_t characters = 0;
  for (int64_t row = 0; row < count; ++row)
    characters += absl::c_count_if(tokens[row], [](char byte) {
                    return (byte & 0xc0) != 0x80;
                  }) == 1;
  if (2 * characters <= count) return count;
  while (count < tokens.size() && tokens[count].size() == 1) ++count;
  return count;
}

std::string SuspicionOf(const TableRows& tokens, bool has_column, bool quoted) {
  if (!quoted && EveryToken(tokens.keys, 0, [](std::string_view token) {
        return token.size() > 1 && token[0] == '"';
      }))
    return absl::StrCat(
        "every token in ", tokens.source,
        " starts with a quote, which is kept; "
        "ckpt.Vocabulary(path, quoted=True) takes the quotes off");
  if (has_column || tokens.keys.size() < 2) return "";
  if (EveryToken(tokens.keys, 0, [](std::string_view token) {
        return absl::EndsWith(token, " ");
      }))
    return absl::StrCat("every token in ", tokens.source,
                        " ends with a space, which is kept; "
                        "ckpt.Vocabulary(path, column=0, delimiter=\" \") "
                        "takes only the text before the first one");
  // The first line may be a header.
  if (EveryToken(tokens.keys, tokens.keys.size() > 2, HasNumberColumn))
    return absl::StrCat(
        "the lines of ", tokens.source,
        " seem to have a column of numbers, but each whole line is "
        "one token; choose a column, as in ckpt.Vocabulary(path, column=0, "
        "delimiter=\",\"), and pass skip_lines=1 for a header");
  return "";
}

}  // namespace ckpt
