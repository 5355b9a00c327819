#include "cc/text/vocabulary_source.h"

#include "absl/strings/ascii.h"
#include "cc/base/crc32c.h"
#include "cc/base/fields.h"
#include "cc/catalog/limits.h"
#include "cc/io/buffered_bytes.h"
#include "cc/io/directory.h"
#include "cc/io/line_blocks.h"
#include "cc/io/unpacked.h"
#include "cc/table/memory_rows.h"
#include "cc/text/json_vocabulary.h"
#include "cc/text/parsed_lines.h"
#include "cc/text/text_kind.h"
#include "cc/text/token_column.h"
#include "cc/text/token_patterns.h"
#include "tensorflow/core/lib/hash/crc32c.h"

namespace ckpt {
namespace {

class VocabularyReader {
 public:
  VocabularyReader(std::unique_ptr<ByteStream> stream,
                   const VocabularyOptions& options, const Workers& workers,
                   VocabularySummary& summary)
      : path_(stream->file().path()),
        stream_(std::move(stream)),
        options_(options),
        workers_(workers),
        summary_(summary),
        column_(std::max<int64_t>(options.column, 0),
                options.column < 0 ? -1 : options.column_stop,
                options.delimiter, options.quoted) {}

  StatusOr<TableRows> Json() {
    TokenList tokens(options_.token_dtype, path_, "id",
                     options_.spill_directory);
    std::string text;
    TF_RETURN_IF_ERROR(VisitBlocks([&](std::string_view block) {
      return (text += block).size() > kMaxJsonBytes
                 ? PastLimit(Quote(path_), " passes the limit of ",
                             kMaxJsonBytes, " bytes of JSON")
                 : OkStatus();
    }));
    TF_ASSIGN_OR_RETURN(summary_.oov_token,
                        ReadJsonVocabulary(path_, text, tokens));
    summary_.fixed_ids = true;
    return Finish(tokens);
  }

  StatusOr<TableRows> Records() {
    TokenList tokens(options_.token_dtype, path_, "record",
                     options_.spill_directory);
    BufferedBytes records(std::move(stream_));
    for (int64_t record = 0;; ++record) {
      if (record % 4096 == 0) TF_RETURN_IF_ERROR(workers_.CheckStop());
      const auto damaged = [&] {
        return DataLoss(Quote(path_), ", record ", record,
                        " is damaged or truncated");
      };
      TF_ASSIGN_OR_RETURN(const std::string_view header, records.Take(12));
      crc_ = records.crc();
      if (header.empty()) return Finish(tokens);
      const uint64_t size = Fields(header).Number(8);
      if (!StartsAsTfRecord(header) || size > 1 << 30) return damaged();
      TF_ASSIGN_OR_RETURN(const std::string_view bytes, records.Take(size + 4));
      Fields fields(bytes);
      const std::string_view text = fields.Bytes(size);
      if (fields.Number(4) != tensorflow::crc32c::Mask(ExtendCrc(0, text)) ||
          !fields.ok())
        return damaged();
      if (record < options_.skip_lines) continue;
      const StatusOr<std::string_view> token = column_.Take(text);
      if (!token.ok())
        return InvalidArgument(Quote(path_), ", record ", record, ": ",
                               token.status().message());
      TF_RETURN_IF_ERROR(tokens.Add(*token, tokens.numbers(), record));
    }
  }

  // Keras joins its tokens with line feeds. On Windows, every one becomes CRLF.
  StatusOr<TableRows> KerasLines() {
    TokenList tokens(options_.token_dtype, path_, "line",
                     options_.spill_directory);
    std::string text;
    TF_RETURN_IF_ERROR(VisitBlocks([&](std::string_view block) {
      text += block;
      return OkStatus();
    }));
    if (!IsUtf8(text))
      return InvalidArgument(Quote(path_),
                             " has a vocabulary that is not UTF-8; save the "
                             "model again with PYTHONUTF8=1");
    bool crlf = true;
    for (size_t at = text.find('\n'); crlf && at != text.npos;
         at = text.find('\n', at + 1))
      crlf = at > 0 && text[at - 1] == '\r';
    std::string_view rest = text;
    for (int64_t line = 0;; ++line) {
      const size_t end = rest.find('\n');
      if (line >= options_.skip_lines)
        TF_RETURN_IF_ERROR(
            tokens.Add(rest.substr(0, end == rest.npos ? end : end - crlf),
                       line, line + 1));
      if (end == rest.npos) return Finish(tokens);
      rest.remove_prefix(end + 1);
    }
  }

  StatusOr<TableRows> Columns() {
    TokenList tokens(options_.token_dtype, path_, "line",
                     options_.spill_directory);
    std::string record;
    int64_t line = 0, first_line = 0, blanks = 0;
    TF_RETURN_IF_ERROR(VisitBlocks([&](std::string_view block) -> Status {
      if (line == 0)
        TF_RETURN_IF_ERROR(
            CheckTextStart(block, path_, options_.validate_utf8));
      while (!block.empty()) {
        const std::string_view before = block, text = TakeLine(block);
        if (++line <= options_.skip_lines) continue;
        if (options_.validate_utf8 && !IsUtf8(text))
          return WithContext(NotUtf8(), LineOf(path_, line));
        if (record.empty() && (text.empty() || IsBlankEnd(text, block))) {
          ++blanks;
          continue;
        }
        if (record.empty()) first_line = line;
        const StatusOr<std::string_view> token = column_.Take(record += text);
        if (absl::IsOutOfRange(token.status()) && record.size() < 64 << 10) {
          record += before.substr(text.size(),
                                  before.size() - block.size() - text.size());
          continue;
        }
        if (blanks > 0 && options_.on_blank == OnBlank::kError)
          return BlankLineError(path_, first_line - blanks);
        if (!token.ok())
          return InvalidArgument(LineOf(path_, first_line), ": ",
                                 token.status().message());
        TF_RETURN_IF_ERROR(
            tokens.Add(*token,
                       tokens.numbers() +
                           (options_.on_blank == OnBlank::kKeep ? blanks : 0),
                       first_line));
        record.clear();
        blanks = 0;
      }
      return OkStatus();
    }));
    if (!record.empty())
      return InvalidArgument(LineOf(path_, first_line),
                             ": a quote is never closed");
    return Finish(tokens);
  }

 private:
  bool IsBlankEnd(std::string_view line, std::string_view rest_of_block) const {
    return options_.drops_blank_end && options_.on_blank != OnBlank::kKeep &&
           absl::StripAsciiWhitespace(line).empty() &&
           absl::StripAsciiWhitespace(rest_of_block).empty() && is_last_block_;
  }

  // Blocks of whole lines.
  Status VisitBlocks(absl::FunctionRef<Status(std::string_view)> visit) {
    LineBlocks blocks(std::move(stream_), 1 << 20);
    TF_ASSIGN_OR_RETURN(std::string_view next, blocks.Next());
    while (!next.empty()) {
      TF_RETURN_IF_ERROR(workers_.CheckStop());
      const std::string_view block = next;
      TF_ASSIGN_OR_RETURN(next, blocks.Next());
      is_last_block_ = absl::StripAsciiWhitespace(next).empty();
      crc_ = ExtendCrc(crc_, block);
      TF_RETURN_IF_ERROR(visit(block));
    }
    return OkStatus();
  }

  TableRows Finish(TokenList& tokens) {
    summary_.crc = crc_;
    summary_.numbers = tokens.numbers();
    return std::move(tokens).Finish();
  }

  const std::string path_;
  std::unique_ptr<ByteStream> stream_;
  const VocabularyOptions& options_;
  const Workers& workers_;
  VocabularySummary& summary_;
  TokenColumn column_;

  uint32_t crc_ = 0;
  bool is_last_block_ = false;
};

StatusOr<TableRows> ReadAnyVocabulary(std::string_view path,
                                      const VocabularyOptions& options,
                                      const Workers& workers,
                                      VocabularySummary& summary) {
  TF_ASSIGN_OR_RETURN(auto stream, OpenUnpacked(path, options.member));
  TF_ASSIGN_OR_RETURN(const std::string_view start, stream->Peek(512));
  const bool records = StartsAsTfRecord(start),
             json =
                 options.column == kNoColumn && IsJsonVocabulary(path, start);
  VocabularyReader reader(std::move(stream), options, workers, summary);
  if (options.from_keras) return reader.KerasLines();
  if (records) return reader.Records();
  if (json) return reader.Json();
  if (options.column >= 0 || options.quoted) return reader.Columns();
  TextOptions lines{
      {options.token_dtype, tensorflow::DT_INT64, kWholeLine, kLineNumber}};
  lines.skip_lines = options.skip_lines;
  lines.spill_directory = options.spill_directory;
  lines.on_blank = options.on_blank;
  lines.validate_utf8 = options.validate_utf8;
  lines.drops_blank_end =
      options.drops_blank_end && options.on_blank != OnBlank::kKeep;
  return ReadTextRows(path, lines, workers, summary);
}

// Each line of SentencePiece's list is a piece, which may be a tab, and a
// score.
Status TakeAsPieces(TableRows& lines, const VocabularyOptions& options,
                    VocabularySummary& summary) {
  Column pieces(tensorflow::DT_STRING, options.spill_directory);
  for (int64_t row = 0; row < lines.keys.size(); ++row) {
    const std::string_view line = lines.keys[row],
                           piece = line.substr(0, line.rfind('\t'));
    if (piece == "<unk>") summary.oov_token = piece;
    TF_RETURN_IF_ERROR(pieces.Add(piece));
  }
  lines.keys = std::move(pieces);
  summary.fixed_ids = true;
  return OkStatus();
}

}  // namespace

StatusOr<TableRows> ReadVocabulary(std::string_view path,
                                   const VocabularyOptions& options,
                                   const Workers& workers,
                                   VocabularySummary& summary) {
  if (options.delimiter.empty() || options.skip_lines < 0 ||
      options.column < kWholeLine || options.column >= INT32_MAX ||
      (options.column_stop != -1 && options.column_stop <= options.column))
    return InvalidArgument(
        "a vocabulary needs a delimiter, a non-empty range of columns, and "
        "skip_lines of at least 0");
  if (!IsFile(std::string(path)) && IsFile(absl::StrCat(path, ".index")))
    return InvalidArgument(
        Quote(path),
        " is a checkpoint, not a file of tokens; name the tensor "
        "that holds them, which in a packed table is \"keys\"");
  TF_ASSIGN_OR_RETURN(TableRows rows,
                      ReadAnyVocabulary(path, options, workers, summary));
  if (options.from_keras || summary.fixed_ids) return rows;
  if (options.column == kNoColumn && AllEndInScores(rows.keys)) {
    if (!IsNamedLike(path, ".vocab"))
      return InvalidArgument(
          rows.source, " has a tab and a number at the end of every ",
          rows.unit,
          ". Pass ckpt.Vocabulary(path, column=0) if the token comes before "
          "them, or column=tf.lookup.TextFileIndex.WHOLE_LINE if they belong "
          "to it");
    TF_RETURN_IF_ERROR(TakeAsPieces(rows, options, summary));
    return rows;
  }
  summary.warning =
      SuspicionOf(rows, options.column != kNoColumn, options.quoted);
  return rows;
}

}  // namespace ckpt
