#include "cc/checkpoint/delta.h"

#include "absl/algorithm/container.h"
#include "cc/catalog/fingerprint.h"
#include "cc/checkpoint/delta_rows.h"
#include "cc/formats/tensorflow/v2_writer.h"
#include "cc/read/slices.h"
#include "tsl/platform/fingerprint.h"

namespace ckpt {
namespace {

Status BadDeltaPart(std::string_view name) {
  return DataLoss("it is a delta, but its part ", Quote(name),
                  " is missing or does not fit the rest");
}

StatusOr<DeltaHeader> ReadDeltaHeader(const Entry& entry) {
  if (entry.shape[0] < 1 || entry.shape[0] > 1000)
    return BadDeltaPart("header");
  std::vector<int64_t> numbers(entry.shape[0]);
  TF_RETURN_IF_ERROR(ReadWhole(entry, numbers.data(), Workers()));
  if (numbers[0] < 1 || numbers[0] > DeltaHeader::kVersion)
    return InvalidArgument("it is a delta of version ", numbers[0],
                           ", and this release reads up to version ",
                           DeltaHeader::kVersion,
                           "; upgrade tensorflow_ckpt_ops");
  if (numbers[0] == 1) numbers.push_back(-1);
  if (numbers.size() != 8 || numbers[7] < -1 || numbers[7] > int64_t{1} << 60 ||
      numbers[1] < 0 || numbers[1] > int64_t{1} << 60 ||
      !InitialRows::Of(&numbers[3]))
    return BadDeltaPart("header");
  return DeltaHeader{numbers[1], numbers[2], *InitialRows::Of(&numbers[3]),
                     numbers[7]};
}

}  // namespace

StatusOr<std::vector<int64_t>> ReadIntegers(const Entry& entry,
                                            const Workers& workers) {
  std::vector<int64_t> numbers(NumElements(entry.shape));
  TF_RETURN_IF_ERROR(ReadWhole(entry, numbers.data(), workers));
  return numbers;
}

bool AreAscendingRows(absl::Span<const int64_t> ids, int64_t rows) {
  return ids.empty() ||
         (ids[0] >= 0 && ids.back() < rows &&
          absl::c_adjacent_find(ids, std::greater_equal<>()) == ids.end());
}

Status DeltaContents::Write(std::string_view prefix, std::string_view scope,
                            absl::FunctionRef<Status()> last_check) const {
  std::vector<tstring> texts = {base.path, base.relative_path, base.keys,
                                base.values, base.identity};
  if (!base.merged_from.empty()) texts.emplace_back(base.merged_from);
  TF_ASSIGN_OR_RETURN(const auto writer, NewBundleWriter(prefix));
  for (const auto& parts :
       {{Listed("header", header.Numbers()), Listed("scales", scales),
         Listed("base", texts), Listed<tstring>("settings", {settings})},
        tensors}) {
    for (TensorStream part : parts) {
      part.name = absl::StrCat(scope, "_DELTA/", part.name);
      TF_RETURN_IF_ERROR(writer->Add(part));
    }
  }
  TF_RETURN_IF_ERROR(last_check());
  return writer->Commit();
}

std::vector<int64_t> DeltaHeader::Numbers() const {
  const auto [kind, offset, scale, seed] = initial.Numbers();
  return {kVersion, steps, rule, kind, offset, scale, seed, rows};
}

StatusOr<DeltaParts> DeltaParts::Of(const std::vector<Entry>& entries,
                                    std::string_view scope) {
  using namespace tensorflow;
  // DT_INVALID stands for any type of key, and -1 for any number of rows.
  const auto find = [&](const char* name) {
    const std::string key = absl::StrCat(scope, "_DELTA/", name);
    return absl::c_find_if(
        entries, [&](const Entry& entry) { return entry.name == key; });
  };
  const auto part = [&](const char* name, DataType dtype, size_t rank,
                        int64_t rows = -1) -> StatusOr<const Entry*> {
    const auto found = find(name);
    if (found == entries.end()) return BadDeltaPart(name);
    TF_RETURN_IF_ERROR(found->error);
    const bool typed = dtype != DT_INVALID ? found->dtype == dtype
                                           : found->dtype == DT_STRING ||
                                                 found->dtype == DT_INT32 ||
                                                 found->dtype == DT_INT64;
    if (!typed || found->shape.size() != rank ||
        (rows >= 0 && found->shape[0] != rows))
      return BadDeltaPart(name);
    return &*found;
  };
  DeltaParts parts;
  TF_ASSIGN_OR_RETURN(const Entry* header, part("header", DT_INT64, 1));
  TF_ASSIGN_OR_RETURN(parts.header, ReadDeltaHeader(*header));
  TF_ASSIGN_OR_RETURN(const Entry* base, part("base", DT_STRING, 1));
  if (base->shape[0] != 5 && base->shape[0] != 6) return BadDeltaPart("base");
  tstring texts[6];
  TF_RETURN_IF_ERROR(ReadWhole(*base, texts, Workers()));
  parts.base = {texts[0], texts[1], texts[2], texts[3], texts[4], texts[5]};
  TF_ASSIGN_OR_RETURN(parts.keys, part("keys", DT_INVALID, 1));
  const int64_t rows = parts.keys->shape[0];
  TF_ASSIGN_OR_RETURN(parts.base_rows, part("base_rows", DT_INT64, 1, rows));
  TF_ASSIGN_OR_RETURN(parts.values, part("values", DT_FLOAT, 2, rows));
  TF_ASSIGN_OR_RETURN(parts.state, part("state", DT_FLOAT, 2, rows));
  const int64_t vectors =
      1 + parts.state->shape[1] / std::max<int64_t>(parts.values->shape[1], 1);
  if (vectors > 1000) return BadDeltaPart("state");
  parts.scales.assign(vectors, 1);
  if (header->shape[0] > 7) {
    TF_ASSIGN_OR_RETURN(const Entry* scales, part("scales", DT_FLOAT, 1));
    if (scales->shape[0] < vectors || scales->shape[0] > 1000)
      return BadDeltaPart("scales");
    parts.scales.resize(scales->shape[0]);
    TF_RETURN_IF_ERROR(ReadWhole(*scales, parts.scales.data(), Workers()));
  }
  TF_ASSIGN_OR_RETURN(parts.removed_keys,
                      part("removed_keys", parts.keys->dtype, 1));
  TF_ASSIGN_OR_RETURN(parts.removed_rows, part("removed_rows", DT_INT64, 1,
                                               parts.removed_keys->shape[0]));
  if (find("ages") != entries.end()) {
    TF_ASSIGN_OR_RETURN(parts.ages, part("ages", DT_FLOAT, 2, rows));
    if (parts.ages->shape[1] != 2) return BadDeltaPart("ages");
  }
  if (find("sightings") != entries.end()) {
    TF_ASSIGN_OR_RETURN(parts.sightings, part("sightings", DT_INT64, 1));
  }
  return parts;
}

StatusOr<StoredDelta> StoredDelta::At(std::string_view path,
                                      const Workers& workers) {
  OpenOptions options;
  options.as_stored = true;
  TF_ASSIGN_OR_RETURN(const CheckpointPtr stored,
                      Checkpoint::Open(path, options, workers));
  StoredDelta delta{stored->path()};
  const Entry* settings = stored->FindKey("_DELTA/settings");
  if (stored->FindKey(kDeltaHeader) == nullptr) return delta;
  const StatusOr<DeltaParts> parts = DeltaParts::Of(stored->entries());
  TF_RETURN_IF_ERROR(WithContext(parts.status(), Quote(delta.path)));
  if (settings == nullptr || settings->dtype != tensorflow::DT_STRING ||
      settings->shape != Dims{1})
    return WithContext(BadDeltaPart("settings"), Quote(delta.path));
  tstring text;
  TF_RETURN_IF_ERROR(settings->error);
  TF_RETURN_IF_ERROR(ReadWhole(*settings, &text, workers));
  delta.base = parts->base;
  delta.settings = text;
  return delta;
}

Status ShowAsDelta(const std::string& path, const OpenOptions& options,
                   Catalog& catalog, Checkpoint::Files& files,
                   const Workers& workers) {
  if (options.as_stored || catalog.FindKey(kDeltaHeader) == nullptr)
    return OkStatus();
  TF_ASSIGN_OR_RETURN(const std::string stored,
                      FingerprintOf(catalog, FingerprintRecipe::kSamples));
  auto packed = std::make_shared<PackedLayout>();
  packed->parts = std::move(catalog.entries);
  for (Entry& part : packed->parts) part.source = path;
  auto delta = std::make_shared<DeltaLayout>();
  TF_ASSIGN_OR_RETURN(delta->parts, DeltaParts::Of(packed->parts));
  if (!delta->parts.base.values.empty()) {
    TF_ASSIGN_OR_RETURN(delta->base,
                        OpenBase(path, delta->parts.base, options, workers));
    files.insert(delta->base->files().begin(), delta->base->files().end());
  }
  TF_ASSIGN_OR_RETURN(
      catalog.entries,
      MergedEntries(*delta, tsl::Fingerprint64(stored), workers));
  packed->delta = std::move(delta);
  catalog.packed = std::move(packed);
  return OkStatus();
}

}  // namespace ckpt
