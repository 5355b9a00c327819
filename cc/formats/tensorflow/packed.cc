#include "cc/formats/tensorflow/packed.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "cc/catalog/limits.h"
#include "cc/catalog/string_layout.h"
#include "cc/catalog/validate.h"
#include "cc/read/quantized.h"

namespace ckpt {
namespace {

Status BadPart(std::string_view name) {
  return DataLoss("it is a packed table, but ", Quote(name),
                  " is missing or does not fit the rest");
}

// Other tools may write the same tensors in slices, or in another byte order.
bool IsPlainPart(const Entry* part) {
  return part != nullptr && part->pieces.size() <= 1 &&
         (part->pieces.empty() || !part->pieces[0].big_endian);
}

StatusOr<PackedHeader> ReadPackedHeader(const Entry& entry) {
  TF_RETURN_IF_ERROR(entry.error);
  if (entry.dtype != tensorflow::DT_INT64 || entry.shape.size() != 1 ||
      entry.shape[0] < 1 || entry.shape[0] > 1000)
    return BadPart(entry.name);
  std::vector<int64_t> numbers(entry.shape[0]);
  TF_RETURN_IF_ERROR(ReadWhole(entry, numbers.data(), Workers()));
  if (numbers[0] != PackedHeader::kVersion)
    return InvalidArgument("it is a packed table of version ", numbers[0],
                           ", and this release reads version ",
                           PackedHeader::kVersion,
                           "; upgrade tensorflow_ckpt_ops");
  if (numbers.size() < 5 || numbers[2] < 0 ||
      (numbers[4] != 0 && numbers[4] != 4 && numbers[4] != 8))
    return BadPart(entry.name);
  return PackedHeader{static_cast<uint64_t>(numbers[1]),
                      numbers[2],
                      (numbers[3] & 1) != 0,
                      (numbers[3] & 2) != 0,
                      static_cast<int>(numbers[4]),
                      Dims(numbers.begin() + 5, numbers.end())};
}

Status UseStoredEnds(Entry& strings, const Entry* ends,
                     std::string_view ends_name) {
  if (strings.dtype != tensorflow::DT_STRING || strings.pieces.empty())
    return OkStatus();
  if (!IsPlainPart(&strings) || !IsPlainPart(ends)) return BadPart(ends_name);
  TF_RETURN_IF_ERROR(ends->error);
  if ((ends->dtype != tensorflow::DT_UINT32 &&
       ends->dtype != tensorflow::DT_UINT64) ||
      ends->shape != Dims{NumElements(strings.shape)})
    return BadPart(ends_name);
  strings.pieces[0].strings = std::make_shared<StringLayout>(
      std::make_shared<const Piece>(ends->pieces[0]));
  return OkStatus();
}

Status DescribeQuantized(const PackedLayout& packed, Entry& values) {
  const Entry* codes = packed.Part(kPackedCodes);
  if (!IsPlainPart(codes) || codes->dtype != tensorflow::DT_UINT8 ||
      codes->shape.size() != 2)
    return BadPart(kPackedCodes);
  Dims shape = packed.header.row_shape;
  shape.insert(shape.begin(), codes->shape[0]);
  TF_RETURN_IF_ERROR(SetTypeAndShape(values, tensorflow::DT_FLOAT, shape));
  TF_RETURN_IF_ERROR(codes->error);
  if (shape.size() < 2 || RowElements(values) == 0 ||
      codes->shape[1] !=
          QuantizedRowBytes(packed.header.bits, RowElements(values)))
    return BadPart(kPackedCodes);
  values.codes = codes;
  values.quantized_bits = packed.header.bits;
  values.pieces = codes->pieces;
  return OkStatus();
}

}  // namespace

Status ShowAsPackedTable(Catalog& catalog) {
  const Entry* header = catalog.FindKey(kPackedHeader);
  if (header == nullptr) return OkStatus();
  auto packed = std::make_shared<PackedLayout>();
  TF_ASSIGN_OR_RETURN(packed->header, ReadPackedHeader(*header));
  std::vector<Entry> shown;
  for (Entry& entry : catalog.entries)
    (absl::StartsWith(entry.name, "_PACKED_TABLE/") ? packed->parts : shown)
        .push_back(std::move(entry));
  if (packed->header.bits > 0) {
    Entry& values = shown.emplace_back(Entry{"values"});
    MarkUnreadable(values, DescribeQuantized(*packed, values));
  }
  for (Entry& entry : shown) {
    const std::string_view ends =
        entry.name == "keys" ? kPackedKeyEnds : kPackedValueEnds;
    if (entry.name == "keys" || entry.name == "values")
      MarkUnreadable(entry, UseStoredEnds(entry, packed->Part(ends), ends));
    if (entry.name == "values" && !packed->SearchParts().empty())
      entry.indexed = packed.get();
  }
  TF_RETURN_IF_ERROR(SortEntries(shown));
  catalog.entries = std::move(shown);
  catalog.packed = std::move(packed);
  return catalog.FindKey("values") != nullptr ? OkStatus() : BadPart("values");
}

}  // namespace ckpt
