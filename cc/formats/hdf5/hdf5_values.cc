#include "cc/formats/hdf5/hdf5_values.h"

#include "absl/strings/match.h"
#include "cc/catalog/validate.h"
#include "tensorflow/core/framework/types.h"

namespace ckpt {
namespace {

struct Hdf5Type : ElementCoding {
  // Whether an element only points to its text.
  bool in_heap = false;
};

Status UnknownHdf5Type() {
  return absl::UnimplementedError(
      "TensorFlow has no dtype for its HDF5 type; read it with h5py, and save "
      "each field, or a cast, as an array of numbers");
}

// A name that ends in a NUL, and with `padded` at a multiple of eight bytes.
std::string_view TakeHdf5Name(Fields& fields, bool padded) {
  const std::string_view name =
      fields.rest().substr(0, fields.rest().find('\0'));
  fields.Skip(padded ? name.size() / 8 * 8 + 8 : name.size() + 1);
  return name;
}

// Opaque pairs of bytes come back as bfloat16, for the caller to confirm.
StatusOr<Hdf5Type> TakeHdf5Type(Fields& fields, bool nested = false) {
  using namespace tensorflow;
  enum Class {
    kInteger = 0,
    kFloat = 1,
    kText = 3,
    kOpaque = 5,
    kCompound = 6,
    kEnum = 8,
    kVariable = 9
  };
  const uint64_t first = fields.Number(1), bits = fields.Number(3),
                 size = fields.Number(4);
  const uint64_t kind = first & 15, version = first >> 4;
  if (kind == kInteger || kind == kFloat) {
    if (fields.Number(2) != 0 || fields.Number(2) != 8 * size)
      return UnknownHdf5Type();
    const uint64_t layout = kind == kFloat ? fields.Number(8) : 0;
    for (const DataType dtype : {DT_INT8, DT_INT16, DT_INT32, DT_INT64,
                                 DT_UINT8, DT_UINT16, DT_UINT32, DT_UINT64}) {
      if (kind == kInteger && ElementSize(dtype) == size &&
          DataTypeIsSigned(dtype) == ((bits & 8) != 0))
        return Hdf5Type{{dtype, size, (bits & 1) != 0}};
    }
    for (const auto& [dtype, exponent] :
         {std::pair<DataType, uint64_t>(DT_HALF, 5),
          {DT_BFLOAT16, 8},
          {DT_FLOAT, 8},
          {DT_DOUBLE, 11}}) {
      // The exponent's place and size, the mantissa's, and the bias.
      const uint64_t mantissa = 8 * size - 1 - exponent,
                     bias = (1 << (exponent - 1)) - 1;
      if (ElementSize(dtype) == size &&
          layout == (mantissa | exponent << 8 | mantissa << 24 | bias << 32) &&
          !(bits & 64))
        return Hdf5Type{{dtype, size, (bits & 1) != 0}};
    }
  }
  if (nested) return UnknownHdf5Type();
  if (const uint64_t padding = bits & 15; kind == kText && padding != 2)
    return Hdf5Type{{DT_STRING, size, /*big_endian=*/false, /*wide_text=*/false,
                     /*ends_at_nul=*/padding == 0}};
  if (kind == kVariable && (bits & 15) == 1 && size == 16)
    return Hdf5Type{{DT_STRING, size}, /*in_heap=*/true};
  if (kind == kOpaque && size == 2) return Hdf5Type{{DT_BFLOAT16, size}};
  // h5py stores a bool as an enumeration, and a complex number as a record.
  if (kind == kEnum) {
    TF_ASSIGN_OR_RETURN(Hdf5Type type, TakeHdf5Type(fields, /*nested=*/true));
    if (bits == 2 && type.size == 1 &&
        TakeHdf5Name(fields, version < 3) == "FALSE" &&
        TakeHdf5Name(fields, version < 3) == "TRUE")
      type.dtype = DT_BOOL;
    return type;
  }
  if (kind == kCompound && bits == 2 && (size == 8 || size == 16)) {
    Hdf5Type part;
    for (const uint64_t i : {0, 1}) {
      if (TakeHdf5Name(fields, version < 3) != (i == 0 ? "r" : "i") ||
          fields.Number(version < 3 ? 4 : 1) != i * size / 2)
        return UnknownHdf5Type();
      TF_ASSIGN_OR_RETURN(part, TakeHdf5Type(fields.Skip(version == 1 ? 28 : 0),
                                             /*nested=*/true));
      if (part.dtype != (size == 8 ? DT_FLOAT : DT_DOUBLE))
        return UnknownHdf5Type();
    }
    return Hdf5Type{
        {size == 8 ? DT_COMPLEX64 : DT_COMPLEX128, size, part.big_endian}};
  }
  return UnknownHdf5Type();
}

StatusOr<Dims> Hdf5Shape(std::string_view dataspace) {
  Fields fields(dataspace);
  const uint64_t version = fields.Number(1);
  Dims shape(fields.Number(1));
  const uint64_t kind = fields.Skip(1).Number(version == 1 ? 5 : 1);
  for (int64_t& dim : shape) dim = fields.Number(8);
  if (!fields.ok() || version < 1 || version > 2)
    return DataLoss("its HDF5 shape is damaged");
  if (version == 2 && kind == 2)
    return absl::UnimplementedError(
        "it is an HDF5 dataset without a shape or values");
  return shape;
}

StatusOr<std::string_view> OwnHdf5Message(
    const std::vector<Hdf5Message>& header, uint64_t type,
    uint64_t* address = nullptr) {
  for (const Hdf5Message& message : header) {
    if (message.type == Hdf5Message::kExternalFiles)
      return Hdf5Lacks("an HDF5 dataset in external files");
  }
  for (const Hdf5Message& message : header) {
    if (message.type != type) continue;
    if (message.shared) return Hdf5Lacks("an HDF5 dataset with a shared type");
    if (address != nullptr) *address = message.address;
    return message.body;
  }
  return DataLoss("its HDF5 header is incomplete");
}

StatusOr<FileRange> Hdf5Data(Hdf5File& file,
                             const std::vector<Hdf5Message>& header,
                             bool empty) {
  uint64_t at;
  TF_ASSIGN_OR_RETURN(const std::string_view layout,
                      OwnHdf5Message(header, Hdf5Message::kLayout, &at));
  Fields fields(layout);
  const uint64_t version = fields.Number(1), kind = fields.Number(1);
  if (empty) return file.Range(0, 0);
  if (version < 3) return Hdf5Lacks("a dataset from HDF5 1.6 or before");
  if (kind == 0)
    return file.Range(at + 4, fields.Bytes(fields.Number(2)).size());
  if (kind != 1)
    return Hdf5Lacks("a chunked, compressed or virtual HDF5 dataset");
  const uint64_t address = fields.Number(8);
  if (address == kNoAddress)
    return Hdf5Lacks("an HDF5 dataset that was never written");
  return file.Range(address, fields.Number(8));
}

}  // namespace

StatusOr<std::vector<std::string>> Hdf5TextAttribute(
    Hdf5File& file, const std::vector<Hdf5Message>& header,
    std::string_view name) {
  std::vector<std::string> texts;
  for (const Hdf5Message& message : header) {
    if (message.type != Hdf5Message::kAttribute) continue;
    Fields fields(message.body);
    const uint64_t version = fields.Number(1);
    const uint64_t sizes[] = {fields.Skip(1).Number(2), fields.Number(2),
                              fields.Number(2)};
    fields.Skip(version == 3);
    std::string_view parts[3];
    for (int i = 0; i < 3; ++i) {
      parts[i] = fields.Bytes(sizes[i]);
      fields.Skip(version == 1 ? -sizes[i] % 8 : 0);
    }
    if (parts[0].substr(0, parts[0].find('\0')) != name) continue;
    Fields type_fields(parts[1]);
    const StatusOr<Hdf5Type> type = TakeHdf5Type(type_fields);
    const StatusOr<Dims> shape = Hdf5Shape(parts[2]);
    if (!type.ok() || !shape.ok() || type->dtype != tensorflow::DT_STRING ||
        type->size == 0 || shape->size() > 1)
      break;
    for (int64_t i = 0; i < NumElements(*shape); ++i) {
      std::string_view text = fields.Bytes(type->size);
      if (!fields.ok())
        return DataLoss("its HDF5 attribute ", Quote(name), " is damaged");
      if (type->in_heap) {
        TF_ASSIGN_OR_RETURN(text, file.HeapText(text));
      }
      texts.emplace_back(text.substr(0, text.find('\0')));
    }
  }
  return texts;
}

Status ReadHdf5Dataset(Hdf5File& file, const std::vector<Hdf5Message>& header,
                       Entry& entry) {
  TF_ASSIGN_OR_RETURN(const std::string_view datatype,
                      OwnHdf5Message(header, Hdf5Message::kDatatype));
  TF_ASSIGN_OR_RETURN(const std::string_view dataspace,
                      OwnHdf5Message(header, Hdf5Message::kDataspace));
  TF_ASSIGN_OR_RETURN(const Dims shape, Hdf5Shape(dataspace));
  Fields fields(datatype);
  TF_ASSIGN_OR_RETURN(const Hdf5Type type, TakeHdf5Type(fields));
  if (const bool opaque = (datatype[0] & 15) == 5; opaque) {
    TF_ASSIGN_OR_RETURN(const auto names,
                        Hdf5TextAttribute(file, header, "dtype"));
    if (names != std::vector<std::string>{"bfloat16"}) return UnknownHdf5Type();
  }
  TF_RETURN_IF_ERROR(SetTypeAndShape(entry, type.dtype, shape));
  TF_ASSIGN_OR_RETURN(const FileRange data,
                      Hdf5Data(file, header, NumElements(shape) == 0));
  if (!type.in_heap) return PlaceArray(entry, type, /*strides=*/nullptr, data);
  if (data.size != NumElements(shape) * type.size)
    return DataLoss("shape ", ShapeText(shape), " does not fit its ", data.size,
                    " bytes");
  return PlaceStringsLater(
      entry, /*strides=*/nullptr, data.size,
      [data, size = type.size, bytes = file.bytes()](StringsEncoder& strings,
                                                     const Workers& workers) {
        Hdf5File heaps(bytes);
        return VisitElements(data, size, workers,
                             [&](std::string_view element) -> Status {
                               TF_ASSIGN_OR_RETURN(const std::string_view text,
                                                   heaps.HeapText(element));
                               strings.Add(text.substr(0, text.find('\0')));
                               return OkStatus();
                             });
      });
}

}  // namespace ckpt
