#include "cc/text/label_file.h"

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "cc/base/number_text.h"
#include "cc/io/line_blocks.h"
#include "cc/table/streamed_rows.h"
#include "cc/text/text_kind.h"
#include "cc/text/token_column.h"

namespace ckpt {
namespace {

bool IsText(std::string_view cell) {
  double number;
  return !absl::StripAsciiWhitespace(cell).empty() &&
         !ParseNumber(cell, number);
}

std::vector<std::string> CellsOf(std::string_view line,
                                 const VocabularyOptions& options) {
  constexpr size_t kMostColumns = 1000;
  std::vector<std::string> cells;
  while (cells.size() < kMostColumns) {
    TokenColumn column(cells.size(), cells.size() + 1, options.delimiter,
                       options.quoted);
    const StatusOr<std::string_view> cell = column.Take(line);
    if (!cell.ok()) break;
    cells.emplace_back(*cell);
  }
  return cells;
}

// Whether each of the first `count` columns has text in the first lines.
std::vector<bool> ColumnsWithText(size_t count, std::string_view text,
                                  const VocabularyOptions& options) {
  std::vector<bool> found(count);
  for (int lines = 0; lines < 200 && !text.empty(); ++lines) {
    const std::vector<std::string> cells = CellsOf(TakeLine(text), options);
    for (size_t i = 0; i < std::min(count, cells.size()); ++i)
      found[i] = found[i] || IsText(cells[i]);
  }
  return found;
}

// Empty where only the number of lines can tell.
std::optional<bool> AreHeader(const std::vector<std::string>& names,
                              const std::vector<bool>& has_text) {
  if (absl::c_count(has_text, false) == 0) return std::nullopt;
  for (size_t i = 0; i < names.size(); ++i) {
    if (!has_text[i] && IsText(names[i])) return true;
  }
  // pandas leaves its index unnamed, and numbers the other columns.
  return names[0].empty() ? std::nullopt : std::optional(false);
}

// Many writers of tabs never quote. One that does doubles the quotes in a cell,
// so the first cell that has any tells.
StatusOr<bool> TabsAreQuoted(const std::string& path) {
  TF_ASSIGN_OR_RETURN(const auto blocks, LineBlocks::Open(path, 1 << 20));
  for (;;) {
    TF_ASSIGN_OR_RETURN(const std::string_view text, blocks->Next());
    if (text.empty()) return false;
    const size_t start = text.find('"');
    if (start == text.npos) continue;
    std::string_view cell =
        text.substr(start, text.find_first_of("\t\r\n", start) - start);
    return (start == 0 || text[start - 1] == '\t' || text[start - 1] == '\n') &&
           absl::ConsumePrefix(&cell, "\"") &&
           absl::ConsumeSuffix(&cell, "\"") && absl::StrContains(cell, '"') &&
           !absl::StrContains(absl::StrReplaceAll(cell, {{"\"\"", ""}}), '"');
  }
}

StatusOr<int64_t> LabelColumn(const std::string& path,
                              const std::optional<std::string>& named,
                              const std::vector<std::string>& names,
                              std::vector<bool> fits) {
  for (size_t i = 0; named && i < names.size(); ++i)
    fits[i] = names[i] == *named;
  if (absl::c_count(fits, true) == 1)
    return absl::c_find(fits, true) - fits.begin();
  return InvalidArgument(
      Quote(path), " has several columns, and its first line is ",
      absl::StrJoin(names, ", ",
                    [](std::string* out, const std::string& name) {
                      *out += Quote(name);
                    }),
      ". Choose the tokens by their name in a header, with keys=NAME, or by "
      "their position, as in ckpt.Vocabulary(path, column=0)");
}

}  // namespace

StatusOr<TableRows> ReadLabels(const std::string& path,
                               const std::optional<std::string>& named,
                               int64_t rows, VocabularyOptions options,
                               const Workers& workers,
                               VocabularySummary& summary) {
  const bool is_csv = IsNamedLike(path, ".csv");
  if (options.column == kWholeLine ||
      !(is_csv || IsNamedLike(path, ".tsv") || named))
    return ReadVocabulary(path, options, workers, summary);
  if (is_csv && options.delimiter == "\t")
    options.delimiter = ",", options.quoted = true;
  if (!options.quoted && options.delimiter == "\t") {
    TF_ASSIGN_OR_RETURN(options.quoted, TabsAreQuoted(path));
  }
  TF_ASSIGN_OR_RETURN(const auto blocks, LineBlocks::Open(path, 1 << 20));
  TF_ASSIGN_OR_RETURN(std::string_view text, blocks->Next());
  TF_RETURN_IF_ERROR(CheckTextStart(text, path, options.validate_utf8));
  const std::vector<std::string> names = CellsOf(TakeLine(text), options);
  const std::vector<bool> has_text =
      ColumnsWithText(names.size(), text, options);
  const bool chooses =
      options.column == kNoColumn && (names.size() > 1 || named);
  if (chooses) {
    TF_ASSIGN_OR_RETURN(options.column,
                        LabelColumn(path, named, names, has_text));
    options.column_stop = options.column + 1;
  }
  std::optional<bool> header = named.has_value();
  if (!named && names.size() > 1 && options.skip_lines == 0)
    header = AreHeader(names, has_text);
  if (header == true) options.skip_lines = 1;
  TF_ASSIGN_OR_RETURN(TableRows labels,
                      ReadVocabulary(path, options, workers, summary));
  if (!header.has_value() && summary.numbers == rows + 1) {
    options.skip_lines = 1;
    TF_ASSIGN_OR_RETURN(labels,
                        ReadVocabulary(path, options, workers, summary));
  }
  if (chooses && labels.keys.holds_strings())
    TF_RETURN_IF_ERROR(ReadAsIntegers(labels.keys, options.spill_directory));
  return labels;
}

}  // namespace ckpt
