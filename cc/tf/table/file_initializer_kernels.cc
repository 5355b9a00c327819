#include "cc/table/checkpoint_source.h"
#include "cc/table/memory_rows.h"
#include "cc/text/text_source.h"
#include "cc/text/vector_file.h"
#include "cc/text/vocabulary_source.h"
#include "cc/tf/reader/reader_resource.h"
#include "cc/tf/table/fill_table.h"

namespace ckpt {
namespace {

Status FillWithAttrTypes(OpKernelContext* ctx, std::optional<uint64_t> files,
                         ReadContents read) {
  DataType key_dtype, value_dtype;
  TF_RETURN_IF_ERROR(
      ReadAttrs(ctx, "Tkeys", key_dtype, "Tvalues", value_dtype));
  return FillTable(ctx, key_dtype, value_dtype, OriginOf(ctx, files), read);
}

Status InitializeFromCheckpoint(OpKernelContext* ctx) {
  // A reader that has been closed since the fill is as harmless as a deleted
  // file.
  const StatusOr<CheckpointPtr> opened = CheckpointInput(ctx, 1);
  const auto files =
      opened.ok() ? std::optional((*opened)->stamp()) : std::nullopt;
  return FillWithAttrTypes(ctx, files, [&]() -> StatusOr<TableContents> {
    TF_ASSIGN_OR_RETURN(const CheckpointPtr checkpoint, opened);
    TF_ASSIGN_OR_RETURN(const std::string_view keys, StringInput(ctx, 2));
    const auto values = Flat<tstring>(ctx->input(3));
    if (values.size() > 1)
      return InvalidArgument("a table's values come from one tensor, not ",
                             values.size());
    std::string vocabulary;
    int64_t skip_rows;
    TF_RETURN_IF_ERROR(
        ReadAttrs(ctx, "vocabulary", vocabulary, "skip_rows", skip_rows));
    const KeyReading reading{ctx->input(4).NumElements() == 0 &&
                                 skip_rows == 0 && vocabulary != "from_ids",
                             SpillDirectoryOf(ctx)};
    TF_ASSIGN_OR_RETURN(
        TableRows rows,
        ReadCheckpointRows(checkpoint, keys,
                           values.empty()
                               ? std::nullopt
                               : std::optional<std::string_view>(values[0]),
                           WorkersOf(ctx), reading));
    const Tensor& ignore_keys = ctx->input(4);
    Column ignored(ignore_keys.dtype());
    TF_RETURN_IF_ERROR(
        ignored.Append(ignore_keys.data(), ignore_keys.NumElements()));
    if (ignored.size() > 0 && ignored.dtype() != rows.keys.dtype())
      return InvalidArgument("ignore_keys must have the keys' dtype, ",
                             DtypeName(rows.keys.dtype()));
    if (vocabulary != "none") {
      if (rows.index) rows.values = RowNumbers(rows.index->size());
      TF_RETURN_IF_ERROR(NumberAsVocabulary(rows, ignored, skip_rows,
                                            vocabulary == "from_ids"));
      ignored.Truncate(0);
    }
    return TableContents{std::move(rows),
                         std::move(ignored),
                         {},
                         Replay(ctx, ReaderRecipe(checkpoint)),
                         checkpoint,
                         std::string(keys)};
  });
}

StatusOr<TextOptions> TextOptionsOf(OpKernelContext* ctx) {
  TextOptions options;
  LineFormat& format = options.format;
  std::string on_blank;
  TF_RETURN_IF_ERROR(ReadAttrs(
      ctx, "Tkeys", format.key_dtype, "Tvalues", format.value_dtype,
      "key_index", format.key_column, "value_index", format.value_column,
      "value_stop", format.value_stop, "delimiter", format.delimiter));
  TF_RETURN_IF_ERROR(ReadAttrs(ctx, "vocab_size", options.vocab_size, "offset",
                               options.offset, "skip_lines", options.skip_lines,
                               "on_blank", on_blank, "validate_utf8",
                               options.validate_utf8));
  options.on_blank = OnBlankNamed(on_blank);
  options.spill_directory = SpillDirectoryOf(ctx);
  return options;
}

// Fills the table with read(path), which sets `summary`, unless the text
// differs from the op's `text_crc`.
Status FillFromText(
    OpKernelContext* ctx, const TextSummary& summary,
    absl::FunctionRef<StatusOr<TableRows>(std::string_view)> read) {
  TF_ASSIGN_OR_RETURN(const std::string_view path, StringInput(ctx, 1));
  TF_ASSIGN_OR_RETURN(const auto expected, Attr<int64_t>(ctx, "text_crc"));
  const StatusOr<FilePtr> file = OpenFile(path);
  const auto stamp = file.ok() ? std::optional((*file)->stamp()) : std::nullopt;
  TF_RETURN_IF_ERROR(
      FillWithAttrTypes(ctx, stamp, [&]() -> StatusOr<TableContents> {
        StatusOr<TableRows> rows = read(path);
        // A bad line means another file too, whose text must not be quoted.
        if (expected != -1 &&
            (rows.ok() ? expected != summary.crc
                       : absl::IsInvalidArgument(rows.status())))
          return FailedPrecondition(Quote(path),
                                    " is different from the file that the "
                                    "table was first filled from");
        TF_RETURN_IF_ERROR(rows.status());
        tensorflow::AttrValueMap pinned;
        pinned["text_crc"].set_i(summary.crc);
        Column no_keys(rows->keys.dtype());
        return TableContents{*std::move(rows),
                             std::move(no_keys),
                             {},
                             Replay(ctx, nullptr, pinned)};
      }));
  ctx->set_output(0, Tensor(summary.crc));
  ctx->set_output(1, Tensor(summary.numbers));
  return OkStatus();
}

Status InitializeFromTextFile(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const TextOptions options, TextOptionsOf(ctx));
  TextSummary summary;
  return FillFromText(ctx, summary, [&](std::string_view path) {
    return ReadTextRows(path, options, WorkersOf(ctx), summary);
  });
}

Status InitializeFromVocabulary(OpKernelContext* ctx) {
  VocabularyOptions options;
  std::string on_blank;
  bool invert;
  TF_RETURN_IF_ERROR(ReadAttrs(
      ctx, "column", options.column, "column_stop", options.column_stop,
      "delimiter", options.delimiter, "quoted", options.quoted, "skip_lines",
      options.skip_lines, "on_blank", on_blank));
  TF_RETURN_IF_ERROR(ReadAttrs(ctx, "validate_utf8", options.validate_utf8,
                               "from_keras", options.from_keras, "member",
                               options.member, "invert", invert,
                               "drops_blank_end", options.drops_blank_end));
  TF_RETURN_IF_ERROR(
      ReadAttrs(ctx, invert ? "Tvalues" : "Tkeys", options.token_dtype));
  options.on_blank = OnBlankNamed(on_blank);
  options.spill_directory = SpillDirectoryOf(ctx);
  VocabularySummary summary;
  std::vector<std::string> first;
  TF_RETURN_IF_ERROR(FillFromText(
      ctx, summary, [&](std::string_view path) -> StatusOr<TableRows> {
        TF_ASSIGN_OR_RETURN(
            TableRows rows,
            ReadVocabulary(path, options, WorkersOf(ctx), summary));
        if (rows.keys.size() > 0) first.emplace_back(rows.keys[0]);
        if (summary.oov_token) first.push_back(*summary.oov_token);
        if (invert) TF_RETURN_IF_ERROR(InvertRows(rows, WorkersOf(ctx)));
        return rows;
      }));
  ctx->set_output(2, Tensor(summary.fixed_ids));
  ctx->set_output(3, VectorTensor<tstring>(first));
  ctx->set_output(4, Tensor(tstring(summary.warning)));
  return OkStatus();
}

Status InitializeFromVectorFile(OpKernelContext* ctx) {
  VectorFileOptions options;
  TF_RETURN_IF_ERROR(ReadAttrs(ctx, "Tkeys", options.key_dtype, "validate_utf8",
                               options.validate_utf8));
  options.spill_directory = SpillDirectoryOf(ctx);
  TextSummary summary;
  return FillFromText(ctx, summary, [&](std::string_view path) {
    return ReadVectorFile(path, options, WorkersOf(ctx), summary);
  });
}

CKPT_KERNEL("Ckpt>InitializeTableFromVectorFile", InitializeFromVectorFile);
CKPT_KERNEL("Ckpt>InitializeTableFromVocabulary", InitializeFromVocabulary);
CKPT_KERNEL("Ckpt>InitializeTableFromCheckpoint", InitializeFromCheckpoint);
CKPT_KERNEL("Ckpt>InitializeTableFromTextFile", InitializeFromTextFile);

}  // namespace
}  // namespace ckpt
