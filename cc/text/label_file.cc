#include "cc/text/label_file.h"

#include "absl/algorithm/container.h"
#include "absl/strings/str_join.h"
#include "cc/base/number_text.h"
#include "cc/io/line_blocks.h"
#include "cc/text/text_kind.h"
#include "cc/text/token_column.h"

namespace ckpt {
namespace {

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

// `text` has the lines after the first, whose cells are `names`.
StatusOr<int64_t> LabelColumn(const std::string& path,
                              const std::optional<std::string>& named,
                              const std::vector<std::string>& names,
                              std::string_view text,
                              const VocabularyOptions& options) {
  std::vector<bool> fits(names.size());
  if (named) {
    for (size_t i = 0; i < names.size(); ++i) fits[i] = names[i] == *named;
  }
  for (int lines = 0; !named && lines < 200 && !text.empty(); ++lines) {
    const std::vector<std::string> cells = CellsOf(TakeLine(text), options);
    double number;
    for (size_t i = 0; i < std::min(names.size(), cells.size()); ++i)
      fits[i] = fits[i] || (!absl::StripAsciiWhitespace(cells[i]).empty() &&
                            !ParseNumber(cells[i], number));
  }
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
  TF_ASSIGN_OR_RETURN(const auto blocks, LineBlocks::Open(path, 1 << 20));
  TF_ASSIGN_OR_RETURN(std::string_view text, blocks->Next());
  TF_RETURN_IF_ERROR(CheckTextStart(text, path, options.validate_utf8));
  const std::vector<std::string> names = CellsOf(TakeLine(text), options);
  if (options.column == kNoColumn && (names.size() > 1 || named)) {
    TF_ASSIGN_OR_RETURN(options.column,
                        LabelColumn(path, named, names, text, options));
    options.column_stop = options.column + 1;
  }
  if (named) options.skip_lines = 1;
  TF_ASSIGN_OR_RETURN(TableRows labels,
                      ReadVocabulary(path, options, workers, summary));
  if (options.skip_lines > 0 || names.size() < 2 || summary.numbers != rows + 1)
    return labels;
  options.skip_lines = 1;
  return ReadVocabulary(path, options, workers, summary);
}

}  // namespace ckpt
