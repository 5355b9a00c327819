#include "cc/formats/pytorch/torch_archive.h"

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "cc/catalog/limits.h"
#include "cc/catalog/validate.h"
#include "cc/formats/foreign.h"
#include "cc/formats/plain_array.h"

namespace ckpt {
namespace {

// Older types are named by a class of storage, and newer ones by a dtype.
DataType TorchDtype(std::string_view name) {
  using namespace tensorflow;
  for (const auto& [known, dtype] : {std::pair("FloatStorage", DT_FLOAT),
                                     {"DoubleStorage", DT_DOUBLE},
                                     {"HalfStorage", DT_HALF},
                                     {"BFloat16Storage", DT_BFLOAT16},
                                     {"LongStorage", DT_INT64},
                                     {"IntStorage", DT_INT32},
                                     {"ShortStorage", DT_INT16},
                                     {"CharStorage", DT_INT8},
                                     {"ByteStorage", DT_UINT8},
                                     {"BoolStorage", DT_BOOL},
                                     {"ComplexFloatStorage", DT_COMPLEX64},
                                     {"ComplexDoubleStorage", DT_COMPLEX128},
                                     {"uint16", DT_UINT16},
                                     {"uint32", DT_UINT32},
                                     {"uint64", DT_UINT64},
                                     {"float8_e5m2", DT_FLOAT8_E5M2},
                                     {"float8_e4m3fn", DT_FLOAT8_E4M3FN},
                                     {"float8_e5m2fnuz", DT_FLOAT8_E5M2FNUZ},
                                     {"float8_e4m3fnuz", DT_FLOAT8_E4M3FNUZ}}) {
    if (name == known) return dtype;
  }
  return DT_INVALID;
}

Status DamagedTensor() { return DataLoss("its description is damaged"); }

StatusOr<Dims> PickledCounts(const Pickled& list) {
  if (list.kind != Pickled::kList) return DamagedTensor();
  if (list.items.size() > kMaxRank)
    return PastLimit("its rank is ", list.items.size(), ", and the limit is ",
                     kMaxRank);
  Dims counts;
  for (const Pickled* item : list.items) {
    if (item->kind != Pickled::kInteger || item->number < 0)
      return DamagedTensor();
    counts.push_back(item->number);
  }
  return counts;
}

Status NotPlain(std::string_view kind, std::string_view conversion) {
  return absl::UnimplementedError(absl::StrCat(
      "it is ", kind, "; save `tensor.", conversion, "` in its place"));
}

}  // namespace

StatusOr<TorchArchive> TorchArchive::Open(const FilePtr& file) {
  TF_ASSIGN_OR_RETURN(const FileHead head, FileHead::Of(file));
  if (!StartsAsZip(head.bytes)) TF_RETURN_IF_ERROR(RefuseForeignModel(head));
  TorchArchive archive;
  archive.file_ = file;
  TF_ASSIGN_OR_RETURN(archive.members_, ListZip(file));
  for (const auto& member : archive.members_) {
    const std::string_view name = member->name;
    if (!archive.named_.emplace(name.substr(name.find('/') + 1), member).second)
      return DataLoss(Quote(file->path()), " has two members like ",
                      Quote(name));
  }
  if (archive.named_.count("constants.pkl") > 0)
    return InvalidArgument(
        Quote(file->path()),
        " is a TorchScript program. Save its weights with "
        "`torch.save(torch.jit.load(path).state_dict(), \"weights.pt\")`");
  // After torch.serialization.set_crc32_options(False), all are 0.
  archive.has_checksums_ = absl::c_any_of(
      archive.members_, [](const auto& each) { return each->crc != 0; });
  if (archive.named_.count("byteorder") > 0) {
    TF_ASSIGN_OR_RETURN(const std::string order, archive.Read("byteorder"));
    archive.big_endian_ = order == "big";
  }
  return archive;
}

Catalog TorchArchive::NewCatalog() const {
  Catalog catalog{{}, {file_}};
  if (has_checksums_) catalog.members = members_;
  // Hugging Face's loaders ask a safetensors file for this.
  catalog.metadata["format"] = "pt";
  return catalog;
}

StatusOr<std::shared_ptr<const ZipMember>> TorchArchive::Member(
    std::string_view name) const {
  const auto found = named_.find(name);
  if (found == named_.end())
    return DataLoss(Quote(file_->path()), " has no member ", Quote(name));
  TF_RETURN_IF_ERROR(found->second->error);
  return found->second;
}

StatusOr<std::string> TorchArchive::Read(std::string_view name) const {
  TF_ASSIGN_OR_RETURN(const auto member, Member(name));
  if (member->size > kMaxCatalogBytes)
    return PastLimit("the member ", Quote(name), " of ", Quote(file_->path()),
                     " passes the limit of ", kMaxCatalogBytes, " bytes");
  if (!has_checksums_ && !member->deflated)
    return file_->ReadString(member->stored.offset, member->size);
  TF_ASSIGN_OR_RETURN(const auto stream, member->Stream());
  // The stream is checked when it ends.
  return stream->ReadString(member->size + 1);
}

bool TorchArchive::IsTensor(const Pickled& value) {
  return (value.callee->module == "torch._utils" ||
          value.callee->module == "torch._tensor" ||
          value.callee->module == "torch.tensor") &&
         absl::StartsWith(value.callee->text, "_rebuild_");
}

Status TorchArchive::Place(const Pickled& tensor, Entry& entry) const {
  std::string_view maker = tensor.callee->text;
  const Pickled* arguments = tensor.arguments;
  // These two wrap a plain tensor.
  if (absl::StartsWith(maker, "_rebuild_parameter"))
    maker = (*arguments)[0].callee->text, arguments = (*arguments)[0].arguments;
  if (absl::StartsWith(maker, "_rebuild_from_type"))
    maker = (*arguments)[0].text, arguments = &(*arguments)[2];

  if (maker == "_rebuild_sparse_tensor")
    return NotPlain("a sparse tensor", "to_dense()");
  if (maker == "_rebuild_qtensor")
    return NotPlain("a quantized tensor", "dequantize()");
  const bool has_dtype = maker == "_rebuild_tensor_v3";
  if (!has_dtype && maker != "_rebuild_tensor_v2")
    return absl::UnimplementedError(
        absl::StrCat("it is no plain tensor with values in the file, but what "
                     "PyTorch makes with ",
                     Quote(maker)));
  if (!(*arguments)[6 + has_dtype].items.empty())
    return NotPlain("a view that conjugates or negates",
                    "resolve_conj().resolve_neg()");
  return PlaceView(
      *arguments,
      (has_dtype ? (*arguments)[6] : (*(*arguments)[0].arguments)[1]).text,
      entry);
}

// The arguments start with the storage, the offset, the shape and the strides.
Status TorchArchive::PlaceView(const Pickled& arguments, std::string_view type,
                               Entry& entry) const {
  const Pickled &key = (*arguments[0].arguments)[2], &offset = arguments[1];
  TF_ASSIGN_OR_RETURN(const Dims shape, PickledCounts(arguments[2]));
  TF_ASSIGN_OR_RETURN(const Dims given, PickledCounts(arguments[3]));
  if (arguments[0].kind != Pickled::kPersistent || key.kind != Pickled::kText ||
      key.text.size() > 255 || offset.kind != Pickled::kInteger ||
      offset.number < 0 || given.size() != shape.size())
    return DamagedTensor();
  const DataType dtype = TorchDtype(type);
  if (dtype == tensorflow::DT_INVALID)
    return absl::UnimplementedError(
        absl::StrCat("TensorFlow has no dtype for PyTorch's ", Quote(type)));
  TF_RETURN_IF_ERROR(SetTypeAndShape(entry, dtype, shape));
  if (NumElements(shape) == 0) return OkStatus();

  TF_ASSIGN_OR_RETURN(const auto member,
                      Member(absl::StrCat("data/", key.text)));
  const ElementCoding coding{dtype, ElementSize(dtype), big_endian_};
  const Strides strides = StridesUnlessRowMajor(shape, given);
  const uint64_t room = member->size / coding.size, skipped = offset.number,
                 span = ElementsSpanned(shape, strides);
  if (skipped > room || span > room - skipped)
    return DataLoss("it passes the end of the member ", Quote(member->name));
  const uint64_t start = skipped * coding.size, size = span * coding.size;
  if (!has_checksums_ && !member->deflated)
    return PlaceArray(entry, coding, strides,
                      {file_, member->stored.offset + start, size});
  if (has_checksums_) entry.member = member.get();
  return PlaceMemberArray(entry, coding, strides, member, start, size);
}

}  // namespace ckpt
