// NumPy's files. A .npy file is a magic string, a version, the length of a
// header, that header as a Python dict, and the elements. An .npz file is a zip
// archive of those.
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "cc/base/fields.h"
#include "cc/catalog/validate.h"
#include "cc/formats/archive.h"
#include "cc/formats/format.h"
#include "cc/formats/plain_array.h"

namespace ckpt {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

struct NpyHeader {
  ElementCoding coding;
  Strides strides;
  uint64_t data_offset;
};

// What follows `'key':` in the header.
std::string_view NpyValue(std::string_view header, std::string_view key) {
  for (const char* quote : {"'", "\""}) {
    const size_t at = header.find(absl::StrCat(quote, key, quote));
    if (at == header.npos) continue;
    std::string_view rest =
        absl::StripLeadingAsciiWhitespace(header.substr(at + key.size() + 2));
    if (absl::ConsumePrefix(&rest, ":"))
      return absl::StripLeadingAsciiWhitespace(rest);
  }
  return "";
}

// NumPy takes a number's type by its code, its letter or its name.
DataType NpyNumberType(std::string_view type) {
  using namespace tensorflow;
  for (const auto& [code, letter, dtype] : {std::tuple("b1", "?", DT_BOOL),
                                            {"i1", "b", DT_INT8},
                                            {"i2", "h", DT_INT16},
                                            {"i4", "i", DT_INT32},
                                            {"i8", "q", DT_INT64},
                                            {"u1", "B", DT_UINT8},
                                            {"u2", "H", DT_UINT16},
                                            {"u4", "I", DT_UINT32},
                                            {"u8", "Q", DT_UINT64},
                                            {"f2", "e", DT_HALF},
                                            {"f4", "f", DT_FLOAT},
                                            {"f8", "d", DT_DOUBLE},
                                            {"c8", "F", DT_COMPLEX64},
                                            {"c16", "D", DT_COMPLEX128}}) {
    if (type == code || type == letter || type == DtypeName(dtype))
      return dtype;
  }
  return DT_INVALID;
}

StatusOr<ElementCoding> NpyCoding(std::string_view value) {
  using namespace tensorflow;
  const bool quoted = value.find_first_of("'\"") == 0;
  const std::string_view descr =
      quoted ? value.substr(1, value.find(value[0], 1) - 1) : "";
  if (descr == "|O")
    return absl::UnimplementedError(
        "it is an array of pickled objects, which is never loaded. If you "
        "trust it and it holds text, convert it with "
        "`numpy.save(\"plain.npy\", array.astype(str))`, where `array` comes "
        "from numpy.load with allow_pickle=True");
  const bool big_endian = absl::StartsWith(descr, ">");
  const std::string_view type = descr.substr(descr.find_first_of("<>|=") == 0);
  if (const DataType dtype = NpyNumberType(type); dtype != DT_INVALID)
    return ElementCoding{dtype, ElementSize(dtype), big_endian};
  // Opaque bytes have no order. Only ml_dtypes' bfloat16 is saved with one.
  if (descr == "<V2") return ElementCoding{DT_BFLOAT16, 2};
  if (uint32_t size; !type.empty() && absl::SimpleAtoi(type.substr(1), &size)) {
    if (type[0] == 'S') return ElementCoding{DT_STRING, size};
    if (type[0] == 'U')
      return ElementCoding{DT_STRING, uint64_t{4} * size, big_endian,
                           /*wide_text=*/true};
  }
  return absl::UnimplementedError(absl::StrCat(
      "TensorFlow has no dtype for NumPy's ", quoted ? Quote(descr) : "records",
      "; save each field, or a cast with astype, as an array of numbers"));
}

// Sets the entry's type and shape.
StatusOr<NpyHeader> ReadNpyHeader(ByteStream& stream, Entry& entry) {
  TF_ASSIGN_OR_RETURN(const std::string start, stream.ReadString(8));
  if (start.size() < 8 || !absl::StartsWith(start, kNpyMagic) || start[6] < 1 ||
      start[6] > 3)
    return DataLoss("it does not start as a .npy file does");
  TF_ASSIGN_OR_RETURN(const std::string length,
                      stream.ReadString(start[6] == 1 ? 2 : 4));
  const uint64_t size = Fields(length).Number(length.size());
  TF_ASSIGN_OR_RETURN(const std::string header,
                      stream.ReadString(std::min<uint64_t>(size, 1 << 20)));

  const Status damaged = DataLoss("its .npy header is damaged or truncated");
  const std::string_view order = NpyValue(header, "fortran_order");
  std::string_view dims = NpyValue(header, "shape");
  const bool fortran_order = absl::StartsWith(order, "True");
  if (header.size() != size || !absl::EndsWith(header, "\n") ||
      !(fortran_order || absl::StartsWith(order, "False")) ||
      !absl::ConsumePrefix(&dims, "("))
    return damaged;
  Dims shape;
  for (const std::string_view dim : absl::StrSplit(
           dims.substr(0, dims.find(')')), ',', absl::SkipWhitespace())) {
    // Python 2 wrote an L after each.
    if (!absl::SimpleAtoi(absl::StripSuffix(dim, "L"), &shape.emplace_back()))
      return damaged;
  }
  TF_ASSIGN_OR_RETURN(const ElementCoding coding,
                      NpyCoding(NpyValue(header, "descr")));
  TF_RETURN_IF_ERROR(SetTypeAndShape(entry, coding.dtype, shape));
  return NpyHeader{coding, fortran_order ? ColumnMajor(shape) : nullptr,
                   start.size() + length.size() + size};
}

Status ReadNpy(const FilePtr& file, Entry& entry) {
  ByteStream stream(file, {0, file->size()}, ByteStream::Coding::kPlain);
  TF_ASSIGN_OR_RETURN(const NpyHeader header, ReadNpyHeader(stream, entry));
  // Like numpy.load, ignores what follows the array.
  const absl::uint128 size =
      absl::uint128(NumElements(entry.shape)) * header.coding.size;
  const uint64_t stored = static_cast<uint64_t>(
      std::min<absl::uint128>(size, file->size() - header.data_offset));
  return PlaceArray(entry, header.coding, header.strides,
                    {file, header.data_offset, stored});
}

Status ReadNpzMember(const std::shared_ptr<const ZipMember>& member,
                     Entry& entry) {
  TF_ASSIGN_OR_RETURN(const auto stream, member->Stream());
  if (!absl::EndsWith(member->name, ".npy"))
    return absl::UnimplementedError("it is not an array");
  TF_ASSIGN_OR_RETURN(const NpyHeader header, ReadNpyHeader(*stream, entry));
  entry.member = member.get();
  return PlaceMemberArray(entry, header.coding, header.strides, member,
                          header.data_offset,
                          member->size - header.data_offset);
}

class NpyFormat : public Format {
 public:
  NpyFormat()
      : Format({"NumPy's format", "a NumPy file", /*has_checksums=*/false,
                /*rank=*/1}) {}

  bool Recognizes(const FileHead& head) const override {
    return absl::StartsWith(head.bytes, kNpyMagic);
  }

  MainFile ListedAs(const std::string& path) const override {
    return absl::EndsWith(path, ".npy") ? MainFile(path) : std::nullopt;
  }

  StatusOr<Catalog> Open(const std::string& path, FileOpener open,
                         const Workers&) const override {
    TF_ASSIGN_OR_RETURN(const FilePtr file, open(path, FileRole::kData));
    Catalog catalog{{Entry{"array"}}, {file}};
    TF_RETURN_IF_ERROR(
        KeepOwnError(catalog.entries[0], ReadNpy(file, catalog.entries[0])));
    return catalog;
  }
};

class NpzFormat : public Format {
 public:
  NpzFormat()
      : Format({"npz", "a NumPy file", /*has_checksums=*/true, /*rank=*/1}) {}

  bool Recognizes(const FileHead& head) const override {
    return HasMemberEnding(head, ".npy") || NamedLike(head, ".npz");
  }

  MainFile ListedAs(const std::string& path) const override {
    return absl::EndsWith(path, ".npz") ? MainFile(path) : std::nullopt;
  }

  StatusOr<Catalog> Open(const std::string& path, FileOpener open,
                         const Workers&) const override {
    TF_ASSIGN_OR_RETURN(const FilePtr file, open(path, FileRole::kData));
    Catalog catalog{{}, {file}};
    TF_ASSIGN_OR_RETURN(catalog.members, ListZip(file));
    for (const auto& member : catalog.members) {
      Entry& entry = catalog.entries.emplace_back(
          Entry{std::string(absl::StripSuffix(member->name, ".npy"))});
      TF_RETURN_IF_ERROR(KeepOwnError(entry, ReadNpzMember(member, entry)));
    }
    TF_RETURN_IF_ERROR(WithContext(SortEntries(catalog.entries), Quote(path)));
    return catalog;
  }
};

}  // namespace

const Format* NewNpyFormat() { return new NpyFormat; }
const Format* NewNpzFormat() { return new NpzFormat; }

}  // namespace ckpt
