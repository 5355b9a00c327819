#include "cc/fuzz/targets.h"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <numeric>

#include "absl/strings/str_split.h"
#include "cc/base/crc32c.h"
#include "cc/checkpoint/candidates.h"
#include "cc/checkpoint/state_file.h"
#include "cc/formats/foreign.h"
#include "cc/literal/reader.h"
#include "cc/literal/writer.h"
#include "cc/read/stored_rows.h"
#include "cc/read/subscript.h"
#include "cc/search/probe.h"
#include "cc/search/top_k.h"
#include "cc/table/checkpoint_source.h"
#include "cc/text/text_source.h"
#include "cc/text/vector_file.h"
#include "cc/text/vocabulary_source.h"
#include "tensorflow/core/lib/core/coding.h"
#include "tensorflow/core/lib/hash/crc32c.h"

namespace ckpt {
namespace {

constexpr int64_t kMaxElements = 1 << 20;

void Require(bool holds) {
  if (!holds) __builtin_trap();
}

// Wraps the input as a table's one block, since a fuzzer cannot guess
// checksums. The first byte is the block's compression.
std::string SealAsTable(std::string_view input) {
  std::string table;
  const auto add_block = [&](std::string_view block, char compression) {
    std::string handle;
    tensorflow::core::PutVarint64(&handle, table.size());
    tensorflow::core::PutVarint64(&handle, block.size());
    const std::string sealed = absl::StrCat(block, std::string(1, compression));
    table += sealed;
    tensorflow::core::PutFixed32(
        &table, tensorflow::crc32c::Mask(ExtendCrc(0, sealed)));
    return handle;
  };
  const std::string data = add_block(input.substr(1), input[0]);
  const std::string entry = {0, 1, static_cast<char>(data.size()), '\xff'};
  const std::string index = add_block(entry + data + std::string(4, '\0'), 0);
  std::string footer = index + index;
  footer.resize(40);
  tensorflow::core::PutFixed64(&footer, 0xdb4775248b80fb57);
  return table + footer;
}

// Wraps a pickle in an archive without checksums, beside two storages.
std::string SealAsTorchArchive(std::string_view pickle) {
  using tensorflow::core::PutFixed16;
  using tensorflow::core::PutFixed32;
  std::string archive, list;
  for (const auto& [name, bytes] :
       {std::pair<std::string, std::string>("c/data.pkl", pickle),
        {"c/data/0", std::string(256, 1)},
        {"c/data/1", "0123456789abcdefghijklmnopqrstuvwxyz"}}) {
    // What a member's header and its place in the list have in common.
    std::string shared(14, '\0');
    PutFixed32(&shared, bytes.size()), PutFixed32(&shared, bytes.size());
    PutFixed32(&shared, name.size());
    absl::StrAppend(&list, "PK\1\2vv", shared, std::string(10, '\0'));
    PutFixed32(&list, archive.size());
    list += name;
    absl::StrAppend(&archive, "PK\3\4", shared, name, bytes);
  }
  std::string end = "PK\5\6" + std::string(8, '\0');
  PutFixed32(&end, list.size()), PutFixed32(&end, archive.size());
  PutFixed16(&end, 0);
  return archive + list + end;
}

std::string TableBytes(std::string_view input) {
  return !input.empty() && (input[0] == 0 || input[0] == 1)
             ? SealAsTable(input)
             : std::string(input);
}

bool Same(DataType dtype, const void* a, const void* b, int64_t count) {
  if (!HoldsBytes(dtype))
    return count == 0 || std::memcmp(a, b, count * ElementSize(dtype)) == 0;
  return std::equal(static_cast<const tstring*>(a),
                    static_cast<const tstring*>(a) + count,
                    static_cast<const tstring*>(b));
}

// Rows in reverse, by a slice and by a gather, must agree with a whole read.
// A packed table's strings need not, since only rows go by their stored ends.
void ReadEveryWay(const Entry& entry, bool packed, const Workers& workers) {
  const int64_t count = NumElements(entry.shape);
  if (!entry.error.ok() || count > kMaxElements) return;
  Elements whole(entry.dtype), sliced(entry.dtype), gathered(entry.dtype);
  const bool readable = ReadWhole(entry, whole.Resize(count), workers).ok();
  Verify(entry, workers).IgnoreError();
  if (!readable || !CheckHasRows(entry).ok() || count == 0) return;

  const std::vector<int64_t> bounds = {kOmitted, kOmitted, -1};
  const absl::Span<const int64_t> bounds_span = bounds;
  std::vector<int64_t> ids(entry.shape[0]);
  std::iota(ids.rbegin(), ids.rend(), 0);
  Status status = ReadSelection(
      entry, ResolveSubscript(entry.shape, "s", &bounds_span)->selection,
      sliced.Resize(count), workers);
  status.Update(StoredRows(entry).Gather(ids, gathered.Resize(count), workers));
  if (packed && HoldsBytes(entry.dtype)) return;
  Require(status.ok());
  Require(
      Same(entry.dtype, sliced.Resize(count), gathered.Resize(count), count));
  const int64_t row = RowElements(entry);
  Require(Same(entry.dtype, whole.Resize(count),
               static_cast<char*>(sliced.Resize(count)) +
                   (count - row) * ElementSize(entry.dtype),
               row));
}

// Every key of a table that builds must be found in it.
bool BuildAndSearch(StatusOr<TableRows> rows, OnDuplicate on_duplicate,
                    const Workers& workers) {
  if (!rows.ok()) return false;
  const bool stored_index = rows->index.has_value();
  const Column none(rows->keys.dtype());
  const auto built =
      Table::Build(*std::move(rows), none, on_duplicate, workers);
  if (!built.ok()) return false;
  const Table& table = **built;
  const DataType dtype = table.values().dtype();
  const int64_t count = table.size() * table.values().width();
  if (table.values().width() > kMaxElements || count > kMaxElements)
    return true;
  Elements keys(table.key_dtype()), exported(dtype), found(dtype),
      fallback(dtype);
  int64_t cursor = 0;
  if (!table
           .Export(cursor, table.size(), keys.Resize(table.size()),
                   exported.Resize(count), workers)
           .ok())
    return false;
  const Status status =
      table.Find(keys.Resize(table.size()), table.size(), fallback.Resize(1), 1,
                 found.Resize(count), workers);
  // A stored index may be damaged.
  Require(stored_index || (status.ok() && Same(dtype, exported.Resize(count),
                                               found.Resize(count), count)));
  return true;
}

// A search would pass by the index of so small a table, so this drives it too.
Status SearchThroughIndex(const Entry& values, const Workers& workers) {
  TF_ASSIGN_OR_RETURN(const SearchIndex* index,
                      SearchIndex::Of(values, workers));
  if (index == nullptr) return OkStatus();
  const std::vector<float> query(index->header().width, 0.5);
  float scores[3];
  int64_t best[3];
  Search search{1, 3, index->header().metric};
  search.recall = 0.5;
  TopK(StoredRows(values), search, query.data(), scores, best, workers)
      .IgnoreError();
  return index->Read(workers, [&]() -> Status {
    index->IrregularRows().IgnoreError();
    Probe probe(*index, CodeKernelsLike(SupportedKernels()[0]));
    probe.Start(query.data(), 3);
    TF_RETURN_IF_ERROR(probe.Advance(2, [](int64_t row) { return row; }));
    return probe.Rescore(
        2, [&](absl::Span<const int64_t> rows) -> StatusOr<double> {
          for (const int64_t row : rows) Require(IsRow(row, values.shape[0]));
          return 0;
        });
  });
}

// Opens `path` by the format that its name or its bytes say. Every other file
// holds `data`.
bool ReadAll(const std::string& path, std::string_view contents,
             std::string_view data, const Workers& workers) {
  const Formats formats = RegisteredFormats();
  const FilePtr main_file = MemoryFile(path, std::string(contents)),
                other = MemoryFile("/data", std::string(data));
  const auto listed = std::find_if(
      formats.begin(), formats.end(),
      [&](const Format* format) { return format->ListedAs(path); });
  const Format* format = listed != formats.end()
                             ? *listed
                             : FormatOf(*FileHead::Of(main_file), formats);
  if (format == nullptr) return false;
  StatusOr<Catalog> catalog = format->Open(
      path,
      [&](const std::string& name, FileRole) {
        return name == path ? main_file : other;
      },
      workers);
  if (!catalog.ok()) return false;
  const auto checkpoint = std::make_shared<const Checkpoint>(
      Location{format, path}, *std::move(catalog),
      OpenOptions{/*verify=*/false});
  checkpoint->Find("kernel").IgnoreError();
  checkpoint->Fingerprint().IgnoreError();
  for (const Entry& entry : checkpoint->entries()) {
    Require(checkpoint->FindKey(entry.name) == &entry);
    ReadEveryWay(entry, checkpoint->packed() != nullptr, workers);
    if (entry.error.ok()) SearchThroughIndex(entry, workers).IgnoreError();
    if (NumElements(entry.shape) <= kMaxElements)
      BuildAndSearch(
          ReadCheckpointRows(checkpoint, entry.name,
                             checkpoint->entries().back().name, workers),
          OnDuplicate::kLast, workers);
  }
  return true;
}

// The input is the index, "SHARD", and the bytes of every shard.
bool RunBundle(std::string_view input, const Workers& workers) {
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(input, absl::MaxSplits("SHARD", 1));
  return ReadAll("/c.index", TableBytes(parts.first), parts.second, workers);
}

// The first two bytes choose the options.
bool RunText(uint8_t shape, uint8_t flags, const std::string& path,
             const Workers& workers) {
  using namespace tensorflow;
  const LineFormat formats[] = {{DT_STRING, DT_INT64, kWholeLine, kLineNumber},
                                {DT_INT64, DT_STRING, kLineNumber, kWholeLine},
                                {DT_STRING, DT_FLOAT, 0, 1, -1, " "},
                                {DT_INT32, DT_HALF, 2, 0, 2, "||"},
                                {DT_STRING, DT_STRING, 1, 0, -1, ","},
                                {DT_INT64, DT_INT8, 0, 1},
                                {DT_STRING, DT_BOOL, kWholeLine, 1},
                                {DT_STRING, DT_DOUBLE, 0, 1}};
  const TextOptions options{formats[shape % 8],
                            shape & 8 ? 3 : -1,
                            shape / 16,
                            flags & 1,
                            static_cast<OnBlank>(flags / 4 % 3),
                            !(flags & 2)};
  TextSummary summary;
  return BuildAndSearch(ReadTextRows(path, options, workers, summary),
                        static_cast<OnDuplicate>(flags / 16 % 3), workers);
}

bool RunVocabulary(uint8_t flags, const std::string& path,
                   const Workers& workers) {
  VocabularyOptions options;
  if (flags & 1) options.token_dtype = tensorflow::DT_INT32;
  options.column = (flags >> 1 & 3) - 2;
  options.delimiter = ",";
  options.quoted = flags & 8;
  options.from_keras = flags & 16;
  options.on_blank = static_cast<OnBlank>(flags / 32 % 3);
  VocabularySummary summary;
  return BuildAndSearch(ReadVocabulary(path, options, workers, summary),
                        OnDuplicate::kError, workers);
}

// What was read must survive being written and read again.
bool RunLiteral(DataType dtype, const std::string& path,
                const Workers& workers) {
  Elements first(dtype), second(dtype);
  Dims shape;
  const auto into = [&](Elements& values) {
    return [&](const Dims& found) {
      return values.Resize(NumElements(shape = found));
    };
  };
  if (!ReadLiteral(path, dtype, workers, into(first)).ok()) return false;
  const int64_t count = NumElements(shape);
  Require(WriteLiteral(path,
                       {"", dtype, shape,
                        [&](ChunkVisitor visit) {
                          return visit(first.Resize(count), count);
                        }},
                       workers)
              .ok());
  Require(ReadLiteral(path, dtype, workers, into(second)).ok() &&
          Same(dtype, first.Resize(count), second.Resize(count), count));
  return true;
}

}  // namespace

std::vector<std::string> TargetNames() {
  return {"bundle", "v1",         "safetensors", "hdf5",
          "numpy",  "zip",        "pytorch",     "state",
          "text",   "vocabulary", "vectors",     "literal"};
}

bool RunTarget(std::string_view name, std::string_view input,
               const std::string& scratch, const Workers& workers) {
  if (name == "bundle") return RunBundle(input, workers);
  if (name == "v1")
    return ReadAll("/c-00000-of-00001", TableBytes(input), "", workers);
  if (name == "safetensors")
    return ReadAll("/c.safetensors", input, "", workers) ||
           ReadAll("/c.safetensors.index.json", input, "", workers);
  if (name == "hdf5")
    return ReadAll("/c.h5", input, "", workers) ||
           ReadAll("/c.weights.json", input, "", workers);
  if (name == "numpy") return ReadAll("/c.npy", input, "", workers);
  if (name == "zip")
    return ReadAll("/c.keras", input, "", workers) ||
           ReadAll("/c.npz", input, "", workers) ||
           ReadAll("/c.pt", input, "", workers);
  if (name == "pytorch")
    return ReadAll("/c.pt", SealAsTorchArchive(input), "", workers);
  if (name == "state") {
    const FileHead head =
        *FileHead::Of(MemoryFile("/file", std::string(input)));
    const bool unclaimed = FormatOf(head, RegisteredFormats()) == nullptr &&
                           RefuseForeign(head).ok();
    return StateFilePrefixes(input, "/directory").ok() && unclaimed &&
           IsStateFile(head);
  }
  if (input.size() < 2) return false;
  const std::string path = scratch + "/input";
  std::ofstream(path, std::ios::binary) << input.substr(2);
  if (name == "text") return RunText(input[0], input[1], path, workers);
  if (TextSummary summary; name == "vectors")
    return BuildAndSearch(ReadVectorFile(path, {}, workers, summary),
                          OnDuplicate::kFirst, workers);
  if (name == "vocabulary") return RunVocabulary(input[0], path, workers);
  const auto dtype = static_cast<DataType>(static_cast<uint8_t>(input[0]) % 34);
  return ElementSize(dtype) > 0 && RunLiteral(dtype, path, workers);
}

}  // namespace ckpt
