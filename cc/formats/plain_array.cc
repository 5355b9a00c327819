#include "cc/formats/plain_array.h"

#include "absl/strings/internal/utf8.h"
#include "cc/base/fields.h"
#include "cc/catalog/validate.h"

namespace ckpt {
namespace {

class DecodedOnce : public Decoder {
 public:
  using Make = std::function<StatusOr<Piece>(const Workers&)>;

  DecodedOnce(DataType dtype, Make make)
      : dtype_(dtype), make_(std::move(make)) {}

  StatusOr<std::shared_ptr<const Piece>> Decode(
      bool, const Workers& workers) override {
    TF_ASSIGN_OR_RETURN(
        const auto* piece,
        piece_.Get([&]() -> StatusOr<std::shared_ptr<const Piece>> {
          TF_ASSIGN_OR_RETURN(Piece made, make_(workers));
          TF_RETURN_IF_ERROR(ValidateStorage(dtype_, made));
          return std::make_shared<const Piece>(std::move(made));
        }));
    return *piece;
  }

 private:
  const DataType dtype_;
  const Make make_;
  Lazy<std::shared_ptr<const Piece>> piece_;
};

Piece WholeBox(const Entry& entry, const Strides& strides) {
  Piece box{Dims(entry.shape.size()), entry.shape};
  box.strides = strides;
  return box;
}

Piece StoredIn(Piece box, const FileRange& bytes, bool big_endian) {
  box.file = bytes.file;
  box.offset = bytes.offset;
  box.size = bytes.size;
  box.digest = bytes.digest;
  box.big_endian = big_endian;
  return box;
}

Status PlaceDecoder(Entry& entry, Piece box, uint64_t size,
                    DecodedOnce::Make make) {
  box.size = size;
  box.decoder = std::make_shared<DecodedOnce>(entry.dtype, std::move(make));
  entry.pieces.push_back(std::move(box));
  return ValidatePieces(entry);
}

Status AddPadded(std::string_view stored, const ElementCoding& coding,
                 StringsEncoder& strings) {
  std::string text;
  for (Fields characters(stored);
       coding.wide_text && !characters.rest().empty();) {
    const uint32_t number = characters.Number(4),
                   code =
                       coding.big_endian ? __builtin_bswap32(number) : number;
    if (code > 0x10ffff)
      return DataLoss("it holds the character number ", code);
    char bytes[absl::strings_internal::kMaxEncodedUTF8Size];
    text.append(bytes, absl::strings_internal::EncodeUTF8Char(bytes, code));
  }
  if (coding.wide_text) stored = text;
  if (coding.ends_at_nul) stored = stored.substr(0, stored.find('\0'));
  strings.Add(stored.substr(0, stored.find_last_not_of('\0') + 1));
  return OkStatus();
}

// As PlaceArray, for `size` bytes that take work to get, which the first read
// does.
Status PlaceArrayLater(Entry& entry, const ElementCoding& coding,
                       const Strides& strides, uint64_t size,
                       std::function<StatusOr<FileRange>(const Workers&)> get) {
  if (coding.size == 0 || size % coding.size != 0 ||
      size / coding.size != ElementsSpanned(entry.shape, strides))
    return DataLoss("shape ", ShapeText(entry.shape), " with elements of ",
                    coding.size, " bytes does not fit its ", size, " bytes");
  if (entry.dtype == tensorflow::DT_STRING) {
    return PlaceStringsLater(
        entry, strides, size,
        [=](StringsEncoder& strings, const Workers& workers) -> Status {
          TF_ASSIGN_OR_RETURN(const FileRange bytes, get(workers));
          return VisitElements(bytes, coding.size, workers,
                               [&](std::string_view stored) {
                                 return AddPadded(stored, coding, strings);
                               });
        });
  }
  const Piece box = WholeBox(entry, strides);
  return PlaceDecoder(
      entry, box, size, [=](const Workers& workers) -> StatusOr<Piece> {
        TF_ASSIGN_OR_RETURN(const FileRange bytes, get(workers));
        return StoredIn(box, bytes, coding.big_endian);
      });
}

}  // namespace

Status VisitElements(const FileRange& bytes, uint64_t size,
                     const Workers& workers,
                     absl::FunctionRef<Status(std::string_view)> visit) {
  if (bytes.offset > bytes.file->size() ||
      bytes.size > bytes.file->size() - bytes.offset)
    return DataLoss("it passes the end of ", Quote(bytes.file->path()));
  TF_RETURN_IF_ERROR(Workers().ForRanges(
      bytes.size / size, (1 << 20) / size,
      [&](int64_t begin, int64_t end) -> Status {
        TF_RETURN_IF_ERROR(workers.CheckStop());
        TF_ASSIGN_OR_RETURN(const std::string block,
                            bytes.file->ReadString(bytes.offset + begin * size,
                                                   (end - begin) * size));
        for (Fields elements(block); !elements.rest().empty();)
          TF_RETURN_IF_ERROR(visit(elements.Bytes(size)));
        return OkStatus();
      }));
  if (bytes.digest == nullptr && bytes.file->CheckIntact().ok())
    return OkStatus();
  const Digest& digest =
      bytes.digest != nullptr
          ? *bytes.digest
          : bytes.file->digests().Of({bytes.offset, bytes.size});
  return digest.Check(workers);
}

Status PlaceArray(Entry& entry, const ElementCoding& coding,
                  const Strides& strides, const FileRange& bytes) {
  if (entry.dtype == tensorflow::DT_STRING)
    return PlaceArrayLater(entry, coding, strides, bytes.size,
                           [bytes](const Workers&) { return bytes; });
  TF_RETURN_IF_ERROR(ValidateStorage(
      entry.dtype, entry.pieces.emplace_back(StoredIn(
                       WholeBox(entry, strides), bytes, coding.big_endian))));
  return ValidatePieces(entry);
}

Status PlaceMemberArray(Entry& entry, const ElementCoding& coding,
                        const Strides& strides,
                        std::shared_ptr<const ZipMember> member,
                        uint64_t offset, uint64_t size) {
  const auto get = [=](const Workers& workers) -> StatusOr<FileRange> {
    TF_ASSIGN_OR_RETURN(const FileRange whole, member->Contents(workers));
    return FileRange{whole.file, whole.offset + offset, size, whole.digest};
  };
  if (member->deflated)
    return PlaceArrayLater(entry, coding, strides, size, get);
  TF_ASSIGN_OR_RETURN(const FileRange bytes, get(Workers()));
  return PlaceArray(entry, coding, strides, bytes);
}

Status PlaceStringsLater(
    Entry& entry, const Strides& strides, uint64_t size,
    std::function<Status(StringsEncoder&, const Workers&)> add) {
  const Piece box = WholeBox(entry, strides);
  return PlaceDecoder(
      entry, box, size, [=](const Workers& workers) -> StatusOr<Piece> {
        StringsEncoder strings;
        TF_RETURN_IF_ERROR(add(strings, workers));
        const FilePtr file =
            MemoryFile("decoded strings", std::move(strings).Finish());
        return StoredIn(box, {file, 0, file->size()}, /*big_endian=*/false);
      });
}

}  // namespace ckpt
