#include "cc/text/pack_files.h"

#include "cc/checkpoint/candidates.h"
#include "cc/formats/foreign.h"
#include "cc/formats/registry.h"
#include "cc/io/scratch_file.h"
#include "cc/read/stored_rows.h"
#include "cc/table/checkpoint_source.h"
#include "cc/text/vector_file.h"
#include "cc/text/vocabulary_source.h"

namespace ckpt {
namespace {

// Word vectors have no mark of their own: they are a file that is no
// checkpoint.
bool IsVectorFile(const PackRequest& request, const Status& opening) {
  if (opening.ok()) return false;
  const StatusOr<FilePtr> file = OpenFile(request.source);
  if (!file.ok()) return false;
  const StatusOr<FileHead> head = FileHead::Of(*file);
  return head.ok() && FormatOf(*head, RegisteredFormats()) == nullptr &&
         RefuseForeignModel(*head).ok();
}

}  // namespace

StatusOr<std::vector<std::string>> PackFiles(const PackRequest& request,
                                             std::string_view destination,
                                             const Workers& workers) {
  TF_ASSIGN_OR_RETURN(const std::string prefix, AbsolutePath(destination));
  const std::string spill = ScratchDirectoryFor(prefix);
  const auto build =
      [&](StatusOr<TableRows> rows) -> StatusOr<std::unique_ptr<const Table>> {
    TF_RETURN_IF_ERROR(rows.status());
    const Column none(rows->keys.dtype());
    return Table::Build(*std::move(rows), none, request.on_duplicate, workers,
                        spill);
  };
  const auto write =
      [&](StatusOr<TableRows> rows) -> StatusOr<std::vector<std::string>> {
    TF_ASSIGN_OR_RETURN(const auto table, build(std::move(rows)));
    return WritePacked(prefix, *table, request.options, workers);
  };

  const StatusOr<CheckpointPtr> opened =
      Checkpoint::Open(request.source, {request.verify}, workers);
  if (TextSummary summary; IsVectorFile(request, opened.status())) {
    if (request.values || request.keys || request.vocabulary)
      return WithContext(
          opened.status(),
          "--values, --keys and --vocabulary apply only to a checkpoint");
    return write(ReadVectorFile(
        request.source, {tensorflow::DT_STRING, request.validate_utf8, spill},
        workers, summary));
  }
  TF_ASSIGN_OR_RETURN(const CheckpointPtr checkpoint, opened);
  const bool repacks = checkpoint->packed() != nullptr &&
                       checkpoint->FindKey("keys") != nullptr &&
                       !request.vocabulary;
  if (request.keys || repacks)
    return write(ReadCheckpointRows(checkpoint, request.keys.value_or("keys"),
                                    request.values.value_or(""), workers,
                                    {/*takes_index=*/true, spill}));

  TF_ASSIGN_OR_RETURN(const Entry* values,
                      checkpoint->Find(request.values.value_or("")));
  TF_RETURN_IF_ERROR(CheckHasRows(*values));
  const StoredRows matrix(*values);
  if (!request.vocabulary)
    return WritePacked(prefix, nullptr, matrix, request.options, workers);
  VocabularyOptions reading;
  reading.validate_utf8 = request.validate_utf8;
  reading.spill_directory = spill;
  VocabularySummary summary;
  TF_ASSIGN_OR_RETURN(
      const auto tokens,
      build(ReadVocabulary(*request.vocabulary, reading, workers, summary)));
  if (summary.numbers < matrix.rows() && !summary.fixed_ids &&
      !request.first_row)
    return InvalidArgument(
        Quote(*request.vocabulary), " has ", summary.numbers, " tokens for ",
        matrix.rows(),
        " rows, so training may have reserved rows at the start. Give the "
        "first token's row, as in --first-row 0");
  TF_ASSIGN_OR_RETURN(
      auto warnings,
      WritePacked(prefix, Placing{*tokens, request.first_row.value_or(0)},
                  matrix, request.options, workers));
  if (!summary.warning.empty()) warnings.push_back(summary.warning);
  return warnings;
}

}  // namespace ckpt
