#include "cc/text/text_source.h"

#include <algorithm>
#include <deque>
#include <optional>

#include "cc/base/crc32c.h"
#include "cc/io/line_blocks.h"
#include "cc/text/parsed_lines.h"
#include "cc/text/text_kind.h"
#include "cc/text/token_patterns.h"

namespace ckpt {
namespace {

// Fixed, so that the checksum does not depend on the number of threads.
constexpr size_t kBlockBytes = 1 << 20;
constexpr size_t kPartBytes = 64 << 10;

class TextReader {
 public:
  TextReader(const std::string& path, const TextOptions& options)
      : path_(path),
        options_(options),
        format_(options.format),
        all_(format_, options.spill_directory),
        lines_to_skip_(options.skip_lines) {}

  bool done() const {
    return !all_.error.ok() ||
           (options_.vocab_size > 0 && all_.rows >= options_.vocab_size);
  }

  // Runs `meanwhile` beside the parsing.
  Status AddBlock(std::string_view block, const Workers& workers,
                  absl::FunctionRef<void()> meanwhile) {
    if (std::exchange(first_block_, false))
      TF_RETURN_IF_ERROR(CheckTextStart(block, path_, options_.validate_utf8));
    for (; lines_to_skip_ > 0 && !block.empty(); --lines_to_skip_)
      TakeLine(block);
    for (std::string_view rest = block; !width_ && !rest.empty();) {
      const std::string_view line = TakeLine(rest);
      if (line.empty()) continue;
      LineParser parser(format_);
      width_ = std::max<int64_t>(parser.Width(line), 0);
      may_have_header_ = format_.has_vectors() && parser.LooksLikeHeader(line);
    }

    std::vector<std::string_view> texts;
    for (; !block.empty(); block.remove_prefix(texts.back().size())) {
      texts.push_back(block.substr(
          0, std::min(block.find('\n', kPartBytes), block.size()) + 1));
      if (parts_.size() < texts.size()) parts_.emplace_back(format_);
    }
    TF_RETURN_IF_ERROR(all_.keys.SupplyAhead(workers));
    TF_RETURN_IF_ERROR(all_.values.SupplyAhead(workers));
    // One thread joins the previous block's parts while the others parse.
    TF_RETURN_IF_ERROR(workers.ForEach(texts.size() + 2, [&](int64_t task) {
      if (task == 0) return JoinParsedParts();
      if (task == 1) {
        meanwhile();
      } else {
        parts_[task - 2].Parse(texts[task - 2], format_, width_.value_or(0),
                               options_.validate_utf8);
      }
      return OkStatus();
    }));
    std::swap(parts_, parsed_parts_);
    parsed_count_ = texts.size();
    return OkStatus();
  }

  StatusOr<TableRows> Finish(int64_t& numbers) {
    TF_RETURN_IF_ERROR(JoinParsedParts());
    const auto line_of = [blanks = all_.blanks,
                          skipped = options_.skip_lines](int64_t row) {
      return skipped + blanks.Before(row) + row + 1;
    };
    // A bad line counts as a row here: it matters only within vocab_size.
    const int64_t seen = all_.rows + !all_.error.ok();
    int64_t rows = seen;
    while (options_.vocab_size > 0 && rows > 0 &&
           NumberOf(rows - 1) >= options_.vocab_size)
      --rows;
    if (options_.drops_blank_end && all_.error.ok())
      rows = TokensBeforeBlankEnd(all_.keys);

    if (format_.numbers_lines() && options_.on_blank == OnBlank::kError &&
        all_.blanks.first_row() < rows) {
      return BlankLineError(path_,
                            options_.skip_lines + all_.blanks.first_row() + 1);
    }
    if (rows > all_.rows) {
      const bool header = format_.word_vectors ? false
                          : all_.rows == 0
                              ? options_.skip_lines == 0 &&
                                    absl::IsInvalidArgument(all_.error) &&
                                    all_.error != NotUtf8()
                              : all_.rows == 1 && may_have_header_;
      return Status(
          all_.error.code(),
          absl::StrCat(
              LineOf(path_, line_of(all_.rows)), ": ", all_.error.message(),
              header
                  ? absl::StrCat("; if line ", line_of(0),
                                 " is a header, pass skip_lines=", line_of(0))
                  : ""));
    }
    if (const int64_t found = seen == 0 ? 0 : NumberOf(seen - 1) + 1;
        found < options_.vocab_size) {
      return InvalidArgument(Quote(path_), " has ", found,
                             " entries, but vocab_size is ",
                             options_.vocab_size);
    }

    numbers = rows == 0 ? 0 : NumberOf(rows - 1) + 1;
    const int64_t width = width_.value_or(
        std::max<int64_t>(format_.value_stop - format_.value_column, 0));
    TF_RETURN_IF_ERROR(Complete(all_.keys, format_.key_column, rows, 1));
    std::unique_ptr<RowSource> values;
    if (format_.value_column == kLineNumber && numbers == rows) {
      values = RowNumbers(rows, options_.offset);
    } else {
      TF_RETURN_IF_ERROR(
          Complete(all_.values, format_.value_column, rows, width));
      values = ColumnRows(std::move(all_.values), rows,
                          format_.has_vectors() ? Dims{width} : Dims{});
    }
    return TableRows{std::move(all_.keys), std::move(values), Quote(path_),
                     "line", line_of};
  }

 private:
  Status JoinParsedParts() {
    for (size_t i = 0; i < parsed_count_ && !done(); ++i)
      TF_RETURN_IF_ERROR(all_.Append(parsed_parts_[i]));
    return OkStatus();
  }

  // A row's line number, before the offset.
  int64_t NumberOf(int64_t row) const {
    return row + (format_.numbers_lines() && options_.on_blank == OnBlank::kKeep
                      ? all_.blanks.Before(row)
                      : 0);
  }

  // Cuts a column to `rows`, or fills it with their line numbers.
  Status Complete(Column& column, int64_t field, int64_t rows,
                  int64_t width) const {
    if (field != kLineNumber) column.Truncate(rows * width);
    for (int64_t row = 0; field == kLineNumber && row < rows; ++row) {
      const int64_t number = options_.offset + NumberOf(row);
      TF_RETURN_IF_ERROR(column.Append(&number, 1));
    }
    return OkStatus();
  }

  const std::string path_;
  const TextOptions& options_;
  const LineFormat& format_;
  ParsedLines all_;
  // Both are reused, to keep their memory.
  std::deque<ParsedLines> parts_;
  std::deque<ParsedLines> parsed_parts_;
  size_t parsed_count_ = 0;
  int64_t lines_to_skip_;
  bool first_block_ = true;
  std::optional<int64_t> width_;
  bool may_have_header_ = false;
};

}  // namespace

StatusOr<TableRows> ReadTextRows(std::string_view path,
                                 const TextOptions& options,
                                 const Workers& workers, TextSummary& summary) {
  constexpr int64_t kMaxOffset = int64_t{1} << 62;
  TF_RETURN_IF_ERROR(options.format.Validate());
  if (options.vocab_size == 0 || options.vocab_size < -1)
    return InvalidArgument("vocab_size must be positive, not ",
                           options.vocab_size);
  if (options.skip_lines < 0 || options.skip_lines > kMaxOffset)
    return InvalidArgument("skip_lines cannot be ", options.skip_lines);
  if (options.offset < -kMaxOffset || options.offset > kMaxOffset)
    return InvalidArgument("value_index_offset cannot be ", options.offset);

  TF_ASSIGN_OR_RETURN(const auto blocks, LineBlocks::Open(path, kBlockBytes));
  TextReader reader(blocks->path(), options);
  StatusOr<std::string_view> next = blocks->Next();
  for (summary.crc = 0; !reader.done();) {
    TF_ASSIGN_OR_RETURN(const std::string_view block, next);
    if (block.empty()) break;
    TF_RETURN_IF_ERROR(reader.AddBlock(block, workers, [&] {
      summary.crc = ExtendCrc(summary.crc, block);
      next = blocks->Next();
    }));
  }
  return reader.Finish(summary.numbers);
}

}  // namespace ckpt
