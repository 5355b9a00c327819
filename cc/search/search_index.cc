#include "cc/search/search_index.h"

#include "absl/algorithm/container.h"
#include "cc/catalog/packed_layout.h"

namespace ckpt {
namespace {

Status UnfitIndex(std::string_view source) {
  return DataLoss("the search index of ", Quote(source),
                  " is damaged, or does not fit its rows; pack it again");
}

template <typename T>
std::vector<T> NumbersIn(std::string_view bytes) {
  std::vector<T> numbers(bytes.size() / sizeof(T));
  absl::c_copy(bytes, reinterpret_cast<char*>(numbers.data()));
  return numbers;
}

StatusOr<IndexHeader> ReadIndexHeader(const Entry& values,
                                      const Workers& workers) {
  const Entry* part =
      values.indexed->Part(absl::StrCat(kPackedSearch, "header"));
  if (part == nullptr) return UnfitIndex(values.source);
  TF_RETURN_IF_ERROR(part->error);
  if (part->dtype != tensorflow::DT_INT64 || part->shape.size() != 1 ||
      part->shape[0] < 1 || part->shape[0] > 1000)
    return UnfitIndex(values.source);
  std::vector<int64_t> numbers(part->shape[0]);
  TF_RETURN_IF_ERROR(ReadWhole(*part, numbers.data(), workers));
  if (numbers[0] != IndexHeader::kVersion)
    return InvalidArgument(
        Quote(values.source), " has a search index of version ", numbers[0],
        ", and this release reads version ", IndexHeader::kVersion,
        "; upgrade tensorflow_ckpt_ops");
  if (numbers.size() != 8 || !IsRow(numbers[1], 3) ||
      numbers[3] != values.shape[0] || numbers[4] != RowElements(values) ||
      !IsRow(numbers[4] - 1, IndexHeader::kWidest) || numbers[5] < 1 ||
      numbers[5] > INT32_MAX)
    return UnfitIndex(values.source);
  return IndexHeader{static_cast<Metric>(numbers[1]),
                     static_cast<uint64_t>(numbers[2]),
                     numbers[3],
                     numbers[4],
                     numbers[5],
                     numbers[6],
                     numbers[7]};
}

StatusOr<std::shared_ptr<const SearchIndex>> OpenSearchIndex(
    const Entry& values, const Workers& workers) {
  TF_ASSIGN_OR_RETURN(const IndexHeader header,
                      ReadIndexHeader(values, workers));
  std::vector<const Entry*> parts;
  for (int number = 0; number < kIndexParts; ++number) {
    const Entry expected = header.Describe(static_cast<IndexPart>(number));
    const Entry* part = parts.emplace_back(values.indexed->Part(expected.name));
    if (part != nullptr) TF_RETURN_IF_ERROR(part->error);
    if (part == nullptr || part->dtype != expected.dtype ||
        part->shape != expected.shape || !MappedParts::CanMap(*part))
      return UnfitIndex(values.source);
  }
  TF_ASSIGN_OR_RETURN(const auto storage,
                      MappedParts::Of(parts, nullptr, workers));
  std::shared_ptr<const SearchIndex> index;
  TF_RETURN_IF_ERROR(storage->Read(workers, [&] {
    index = std::make_shared<SearchIndex>(header, storage->bytes(),
                                          std::string(values.source), storage);
    return OkStatus();
  }));
  return index;
}

}  // namespace

std::vector<int64_t> IndexHeader::Numbers() const {
  return {kVersion,
          static_cast<int64_t>(metric),
          static_cast<int64_t>(seed),
          rows,
          width,
          partitions,
          blocks,
          irregular};
}

Entry IndexHeader::Describe(IndexPart part) const {
  using namespace tensorflow;
  const auto [name, dtype, shape] =
      std::array<std::tuple<const char*, DataType, Dims>, kIndexParts>{{
          {"header", DT_INT64, {8}},
          {"origin", DT_FLOAT, {width}},
          {"centres", DT_BFLOAT16, {partitions, layout().width}},
          {"weights", DT_FLOAT, {partitions, 2}},
          {"ends", DT_INT64, {partitions}},
          {"blocks", DT_UINT8, {blocks, layout().bytes()}},
          {"irregular", DT_INT64, {irregular}},
          {"calibration",
           DT_FLOAT,
           {Calibration::kCounts, Calibration::kLevels, 3}},
      }}[part];
  return {absl::StrCat(kPackedSearch, name), dtype, shape};
}

StatusOr<const SearchIndex*> SearchIndex::Of(const Entry& values,
                                             const Workers& workers) {
  if (values.indexed == nullptr) return nullptr;
  TF_ASSIGN_OR_RETURN(const auto* index, values.indexed->search_index.Get([&] {
    return OpenSearchIndex(values, workers);
  }));
  return index->get();
}

SearchIndex::SearchIndex(const IndexHeader& header,
                         std::vector<std::string_view> parts,
                         std::string source,
                         std::shared_ptr<const MappedParts> storage)
    : header_(header),
      parts_(std::move(parts)),
      source_(std::move(source)),
      storage_(std::move(storage)),
      space_(NumbersIn<float>(parts_[kIndexOrigin]), header.seed),
      calibration_(NumbersIn<Calibration>(parts_[kIndexCalibration])[0]) {}

Status SearchIndex::Damaged() const { return UnfitIndex(source_); }

StatusOr<std::string_view> SearchIndex::BlocksOf(int64_t partition) const {
  const char* const ends = parts_[kIndexEnds].data() + 8 * partition;
  const int64_t begin = partition == 0 ? 0 : Load<int64_t>(ends - 8),
                end = Load<int64_t>(ends), bytes = header_.layout().bytes();
  if (begin < 0 || end < begin || end > header_.blocks) return Damaged();
  return parts_[kIndexBlocks].substr(begin * bytes, (end - begin) * bytes);
}

void SearchIndex::WillNeed(std::string_view blocks) const {
  if (storage_)
    storage_->WillNeed(kIndexBlocks,
                       blocks.data() - parts_[kIndexBlocks].data(),
                       blocks.size());
}

StatusOr<std::vector<int64_t>> SearchIndex::IrregularRows() const {
  std::vector<int64_t> rows = NumbersIn<int64_t>(parts_[kIndexIrregular]);
  for (size_t i = 0; i < rows.size(); ++i) {
    if (!IsRow(rows[i], header_.rows) || (i > 0 && rows[i] <= rows[i - 1]))
      return Damaged();
  }
  return rows;
}

}  // namespace ckpt
