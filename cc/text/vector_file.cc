#include "cc/text/vector_file.h"

#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "cc/formats/foreign.h"
#include "cc/io/buffered_bytes.h"
#include "cc/io/line_blocks.h"
#include "cc/io/unpacked.h"
#include "cc/table/memory_rows.h"
#include "cc/text/parsed_lines.h"
#include "cc/text/text_kind.h"
#include "cc/text/token_list.h"
#include "cc/text/vector_lines.h"

namespace ckpt {
namespace {

constexpr int64_t kMaxVectorWidth = 1 << 24;

struct VectorLayout {
  int64_t width = 0;
  // With a header: its count, and the lines and bytes up to its end.
  int64_t rows = -1;
  int64_t header_lines = 0;
  int64_t header_bytes = 0;
  bool binary = false;
};

// The commonest, since a token may end in a number and a line may be cut short.
// Of two as common, the greater makes the shorter line an error.
int64_t UsualWidth(std::string_view text) {
  std::map<int64_t, int> counts;
  for (int lines = 0; lines < 200 && !text.empty(); ++lines) {
    if (const std::string_view line = WithoutTrailingSpace(TakeLine(text));
        !line.empty())
      ++counts[CountTrailingNumbers(line)];
  }
  const auto most = std::max_element(
      counts.rbegin(), counts.rend(),
      [](const auto& a, const auto& b) { return a.second < b.second; });
  return most == counts.rend() ? 0 : most->first;
}

// Whether most lines start with a number that is no id.
bool LacksTokens(std::string_view text) {
  int majority = 0;
  for (int lines = 0; lines < 200 && !text.empty(); ++lines) {
    const std::string_view line = absl::StripAsciiWhitespace(TakeLine(text)),
                           first = line.substr(0, line.find_first_of(" \t"));
    if (double number; !absl::SimpleAtod(first, &number)) {
      majority -= !line.empty();
    } else {
      majority += first.find('.') != first.npos;
    }
  }
  return majority > 0;
}

// `whole` says that `start` is all of the file.
StatusOr<VectorLayout> LayoutOf(std::string_view start, bool whole,
                                const std::string& path, bool validate_utf8) {
  VectorLayout layout;
  const std::string_view text = absl::StripPrefix(start, "\xEF\xBB\xBF");
  std::string_view body = text, first;
  for (; first.empty() && !body.empty(); ++layout.header_lines)
    first = WithoutTrailingSpace(TakeLine(body));
  const auto lines_of = [&](std::string_view part) {
    return whole ? part : part.substr(0, part.rfind('\n') + 1);
  };

  const std::vector<std::string_view> fields =
      absl::StrSplit(first, absl::ByAnyChar(" \t"), absl::SkipEmpty());
  if (fields.size() == 2 && absl::SimpleAtoi(fields[0], &layout.rows) &&
      absl::SimpleAtoi(fields[1], &layout.width) && layout.rows >= 0 &&
      layout.width > 0 && layout.width <= kMaxVectorWidth) {
    layout.header_bytes = start.size() - body.size();
    const int64_t found = UsualWidth(lines_of(body));
    if (found == layout.width || absl::StripAsciiWhitespace(body).empty())
      return layout;
    const std::string_view sample = body.substr(0, 4096);
    layout.binary =
        found < layout.width && (std::any_of(
                                     sample.begin(), sample.end(),
                                     [](uint8_t c) { return c < '\t'; }) ||
                                 (found == 0 && !IsUtf8(lines_of(body))));
    if (layout.binary) return layout;
    // Otherwise it is an integer token and its one number.
    if (found != 1)
      return InvalidArgument(Quote(path), " has a header for vectors of ",
                             layout.width, " numbers, but its lines have ",
                             found);
  }
  TF_RETURN_IF_ERROR(CheckTextStart(lines_of(text), path, validate_utf8));
  const int64_t width = UsualWidth(lines_of(text));
  if (width == 0)
    return InvalidArgument(Quote(path),
                           " holds no word vectors: expected lines of a token "
                           "and its numbers, with spaces between them");
  if (LacksTokens(lines_of(text)))
    return InvalidArgument(
        Quote(path),
        " has numbers alone, and no tokens. `tfckpt pack PATH -o PREFIX` and "
        "ckpt.pack take its path, with a vocabulary or without");
  return VectorLayout{width};
}

Status CheckVectorCount(const std::string& path, const VectorLayout& layout,
                        int64_t rows) {
  if (layout.rows < 0 || layout.rows == rows) return OkStatus();
  return InvalidArgument(Quote(path), " has a header for ", layout.rows,
                         " vectors, but holds ", rows);
}

// Each row is a token, a space and its floats, often with a line feed after it.
StatusOr<TableRows> ReadBinaryVectors(std::unique_ptr<ByteStream> stream,
                                      const VectorLayout& layout,
                                      const VectorFileOptions& options,
                                      const Workers& workers,
                                      TextSummary& summary) {
  const std::string path = stream->file().path();
  BufferedBytes bytes(std::move(stream));
  TF_RETURN_IF_ERROR(bytes.Take(layout.header_bytes).status());
  TokenList tokens(options.key_dtype, path, "row", options.spill_directory);
  Column values(tensorflow::DT_FLOAT, options.spill_directory);
  int64_t rows = 0;
  for (;; ++rows) {
    if (rows % 256 == 0) TF_RETURN_IF_ERROR(workers.CheckStop());
    TF_ASSIGN_OR_RETURN(std::string_view token,
                        bytes.TakeThrough(' ', 64 << 10));
    while (absl::ConsumePrefix(&token, "\n")) {
    }
    if (token.empty()) break;
    const auto cut_short = [&] {
      return DataLoss(Quote(path), " is truncated or damaged in row ", rows,
                      " of ", layout.rows);
    };
    if (!absl::ConsumeSuffix(&token, " ")) return cut_short();
    if (options.validate_utf8 && !IsUtf8(token))
      return InvalidArgument(Quote(path), ", row ", rows, ": the token ",
                             Quote(token.substr(0, 80)),
                             " is not UTF-8; pass validate_utf8=False to take "
                             "its bytes as they are");
    TF_RETURN_IF_ERROR(tokens.Add(token, rows, rows));
    TF_ASSIGN_OR_RETURN(const std::string_view vector,
                        bytes.Take(layout.width * sizeof(float)));
    if (vector.size() < layout.width * sizeof(float)) return cut_short();
    TF_RETURN_IF_ERROR(values.Append(vector.data(), layout.width));
  }
  TF_RETURN_IF_ERROR(CheckVectorCount(path, layout, rows));
  summary = {bytes.crc(), rows};
  TableRows table = std::move(tokens).Finish();
  table.values = ColumnRows(std::move(values), rows, {layout.width});
  return table;
}

}  // namespace

StatusOr<TableRows> ReadVectorFile(std::string_view path,
                                   const VectorFileOptions& options,
                                   const Workers& workers,
                                   TextSummary& summary) {
  constexpr size_t kStartBytes = 1 << 20;
  TF_ASSIGN_OR_RETURN(auto stream, OpenUnpacked(path));
  const std::string name = stream->file().path();
  TF_ASSIGN_OR_RETURN(const std::string_view start, stream->Peek(kStartBytes));
  TF_ASSIGN_OR_RETURN(
      const FileHead head,
      FileHead::Of(MemoryFile(name, std::string(start.substr(0, 512)))));
  TF_RETURN_IF_ERROR(RefuseForeignModel(head));
  TF_ASSIGN_OR_RETURN(
      const VectorLayout layout,
      LayoutOf(start, start.size() < kStartBytes, name, options.validate_utf8));
  if (layout.binary)
    return ReadBinaryVectors(std::move(stream), layout, options, workers,
                             summary);
  TextOptions text{{options.key_dtype, tensorflow::DT_FLOAT, 0, 1,
                    1 + layout.width, " ", /*word_vectors=*/true}};
  text.skip_lines = layout.header_lines;
  text.validate_utf8 = options.validate_utf8;
  text.spill_directory = options.spill_directory;
  TF_ASSIGN_OR_RETURN(TableRows rows,
                      ReadTextRows(path, text, workers, summary));
  TF_RETURN_IF_ERROR(CheckVectorCount(name, layout, rows.keys.size()));
  return rows;
}

}  // namespace ckpt
