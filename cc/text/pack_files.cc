#include "cc/text/pack_files.h"

#include "cc/checkpoint/candidates.h"
#include "cc/formats/foreign.h"
#include "cc/formats/registry.h"
#include "cc/read/stored_rows.h"
#include "cc/table/checkpoint_source.h"
#include "cc/text/label_file.h"
#include "cc/text/vector_file.h"

namespace ckpt {
namespace {

using Warnings = std::vector<std::string>;

// Word vectors have no mark of their own: they are a file that is no
// checkpoint.
bool IsVectorFile(const std::string& source, const Status& opening) {
  if (opening.ok()) return false;
  const StatusOr<FilePtr> file = OpenFile(source);
  if (!file.ok()) return false;
  const StatusOr<FileHead> head = FileHead::Of(*file);
  return head.ok() && FormatOf(*head, RegisteredFormats()) == nullptr &&
         RefuseForeignModel(*head).ok();
}

StatusOr<std::unique_ptr<const Table>> TableToPack(StatusOr<TableRows> rows,
                                                   const PackRequest& request,
                                                   const Workers& workers) {
  TF_RETURN_IF_ERROR(rows.status());
  const Column none(rows->keys.dtype());
  return Table::Build(*std::move(rows), none, request.on_duplicate, workers,
                      request.reading.spill_directory);
}

StatusOr<Warnings> PackKeyed(StatusOr<TableRows> rows,
                             const PackRequest& request,
                             const Workers& workers) {
  TF_ASSIGN_OR_RETURN(const auto table,
                      TableToPack(std::move(rows), request, workers));
  return WritePacked(request.destination, *table, request.options, workers);
}

// With the vocabulary's keys, or with none.
StatusOr<Warnings> PackMatrix(const RowSource& matrix,
                              const PackRequest& request,
                              const Workers& workers) {
  if (!request.vocabulary)
    return WritePacked(request.destination, nullptr, matrix, request.options,
                       workers);
  const int64_t first_row = request.first_row.value_or(0);
  VocabularySummary summary;
  TF_ASSIGN_OR_RETURN(
      const auto tokens,
      TableToPack(ReadLabels(*request.vocabulary, request.keys,
                             matrix.rows() - std::max<int64_t>(first_row, 0),
                             request.reading, workers, summary),
                  request, workers));
  if (summary.numbers < matrix.rows() && !summary.fixed_ids &&
      !request.first_row)
    return InvalidArgument(
        Quote(*request.vocabulary), " has ", summary.numbers, " tokens for ",
        matrix.rows(),
        " rows, so training may have reserved rows at the start. Give the "
        "first token's row, as in ckpt.Vocabulary(path, first_row=0)");
  if (summary.numbers - 1 == matrix.rows() && !summary.fixed_ids)
    return InvalidArgument(
        Quote(*request.vocabulary), " has ", summary.numbers, " tokens, but ",
        "the values have only ", matrix.rows(), " rows. If its first line is ",
        "a header, pass ckpt.Vocabulary(path, skip_lines=1)");
  PackOptions options = request.options;
  options.oov_token = summary.oov_token;
  TF_ASSIGN_OR_RETURN(
      Warnings warnings,
      WritePacked(request.destination, Placing{*tokens, first_row}, matrix,
                  options, workers));
  if (!summary.warning.empty()) warnings.push_back(summary.warning);
  return warnings;
}

}  // namespace

StatusOr<Warnings> PackFiles(const std::string& source,
                             const PackRequest& request,
                             const Workers& workers) {
  const std::string& spill = request.reading.spill_directory;
  const StatusOr<CheckpointPtr> opened =
      Checkpoint::Open(source, {request.verify}, workers);
  if (IsVectorFile(source, opened.status())) {
    TextSummary summary;
    TF_ASSIGN_OR_RETURN(TableRows rows,
                        ReadVectorFile(source,
                                       {tensorflow::DT_STRING,
                                        request.reading.validate_utf8, spill},
                                       workers, summary));
    if (request.values || request.keys || request.vocabulary)
      return InvalidArgument(
          Quote(source),
          " holds word vectors with their tokens, so it takes no `keys`, "
          "`values` or `vocabulary`");
    return PackKeyed(std::move(rows), request, workers);
  }
  TF_ASSIGN_OR_RETURN(const CheckpointPtr checkpoint, opened);
  const bool repacks =
      checkpoint->packed() != nullptr && checkpoint->FindKey("keys") != nullptr;
  if ((request.keys || repacks) && !request.vocabulary)
    return PackKeyed(
        ReadCheckpointRows(checkpoint, request.keys.value_or("keys"),
                           request.values.value_or(""), workers,
                           {/*takes_index=*/true, spill}),
        request, workers);
  TF_ASSIGN_OR_RETURN(const Entry* values,
                      checkpoint->Find(request.values.value_or("")));
  TF_RETURN_IF_ERROR(CheckHasRows(*values));
  return PackMatrix(StoredRows(*values), request, workers);
}

StatusOr<Warnings> PackStreamed(StreamedRows rows, const PackRequest& request,
                                const Workers& workers) {
  const std::string& spill = request.reading.spill_directory;
  TF_ASSIGN_OR_RETURN(
      auto values,
      rows.Values(request.options.search_index || request.vocabulary, spill));
  if (!rows.keys) return PackMatrix(*values, request, workers);
  // Comparing the values of a repeated key would take them out of order.
  const bool refuses = request.on_duplicate == OnDuplicate::kError;
  const Column none(rows.keys->dtype());
  TF_ASSIGN_OR_RETURN(
      const auto table,
      Table::Build({*std::move(rows.keys), std::move(values)}, none,
                   refuses ? OnDuplicate::kFirst : request.on_duplicate,
                   workers, spill));
  if (refuses) TF_RETURN_IF_ERROR(rows.CheckNoneRepeats(table->index()));
  return WritePacked(request.destination, *table, request.options, workers);
}

}  // namespace ckpt
