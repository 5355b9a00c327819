#include "cc/formats/hdf5/hdf5_file.h"

#include "absl/strings/match.h"

namespace ckpt {
namespace {

Status Hdf5Damage(std::string_view what, uint64_t address) {
  return DataLoss("its HDF5 ", what, " at ", address, " is damaged");
}

StatusOr<Hdf5Link> ParseHdf5Link(const Hdf5Message& message) {
  Fields fields(message.body);
  const uint64_t flags = fields.Skip(1).Number(1),
                 type = flags & 8 ? fields.Number(1) : 0;
  fields.Skip((flags & 4 ? 8 : 0) + (flags & 16 ? 1 : 0));
  Hdf5Link link{std::string(fields.Bytes(fields.Number(1 << (flags & 3))))};
  link.address = type == 0 ? fields.Number(8) : kNoAddress;
  if (!fields.ok()) return Hdf5Damage("link", message.address);
  return link;
}

}  // namespace

Status Hdf5Lacks(std::string_view what) {
  return absl::UnimplementedError(absl::StrCat(
      what,
      " cannot be read in place. Copy each dataset that you need with "
      "`h5py.File(\"plain.h5\", \"a\")[name] = h5py.File(path)[name][()]`"));
}

Status Hdf5File::Spend(uint64_t bytes) {
  budget_ -= std::min(bytes, budget_);
  return exhausted()
             ? DataLoss(
                   "its HDF5 structures form a cycle, or repeat without end")
             : OkStatus();
}

StatusOr<FileRange> Hdf5File::Range(uint64_t address, uint64_t size) const {
  if (address > bytes_.size || size > bytes_.size - address)
    return DataLoss("it needs ", size, " bytes at offset ", address,
                    ", but its HDF5 file has only ", bytes_.size);
  return FileRange{bytes_.file, bytes_.offset + address, size, bytes_.digest};
}

StatusOr<std::string> Hdf5File::Read(uint64_t address, uint64_t size,
                                     std::string_view magic) {
  TF_ASSIGN_OR_RETURN(const FileRange range, Range(address, size));
  if (size > 1 << 30)
    return PastLimit("an HDF5 structure passes the limit of 1 GiB");
  TF_RETURN_IF_ERROR(Spend(size + 16));
  TF_ASSIGN_OR_RETURN(std::string bytes,
                      range.file->ReadString(range.offset, size));
  if (!absl::StartsWith(bytes, magic)) return Hdf5Damage("structure", address);
  return bytes;
}

StatusOr<uint64_t> Hdf5File::Root() {
  TF_ASSIGN_OR_RETURN(
      const std::string bytes,
      Read(0, std::min<uint64_t>(bytes_.size, 100), kHdf5Magic));
  Fields fields(bytes);
  const uint64_t version = fields.Skip(8).Number(1);
  if (version > 1)
    return Hdf5Lacks(
        absl::StrCat("an HDF5 file with superblock version ", version));
  const uint64_t widths = fields.Skip(4).Number(2),
                 base = fields.Skip(version == 0 ? 9 : 13).Number(8);
  const uint64_t size = fields.Skip(8).Number(8),
                 root = fields.Skip(16).Number(8);
  if (!fields.ok() || size > bytes_.size)
    return DataLoss("it is a truncated HDF5 file of ", bytes_.size, " bytes");
  if (widths != 0x0808 || base != 0)
    return Hdf5Lacks("an HDF5 file with short or shifted addresses");
  return root;
}

StatusOr<std::vector<Hdf5Message>> Hdf5File::Header(uint64_t address) {
  TF_ASSIGN_OR_RETURN(const std::string prefix, Read(address, 16));
  if (absl::StartsWith(prefix, "OHDR"))
    return Hdf5Lacks(
        "an HDF5 object with a newer header, as track_order gives it,");
  if (prefix[0] != 1) return Hdf5Damage("object", address);
  std::vector<Hdf5Message> messages;
  std::vector<ByteRange> blocks = {
      {address + 16, Fields(prefix).Skip(8).Number(4)}};
  for (size_t i = 0; i < blocks.size(); ++i) {
    TF_ASSIGN_OR_RETURN(const std::string block,
                        Read(blocks[i].offset, blocks[i].size));
    for (Fields fields(block); fields.rest().size() >= 8;) {
      const uint64_t type = fields.Number(2), size = fields.Number(2),
                     flags = fields.Number(4);
      const uint64_t at =
          blocks[i].offset + block.size() - fields.rest().size();
      Fields body(fields.Bytes(size));
      if (!fields.ok() || messages.size() + blocks.size() > 0xffff)
        return Hdf5Damage("object", address);
      if (type == Hdf5Message::kContinuation) {
        blocks.push_back({body.Number(8), body.Number(8)});
      } else if (type != 0) {
        messages.push_back(
            {type, (flags & 2) != 0, at, std::string(body.rest())});
      }
    }
  }
  return messages;
}

// `node` belongs to a B-tree, and lies below `level`.
Status Hdf5File::AddSymbols(uint64_t node, uint64_t level,
                            std::string_view names,
                            std::vector<Hdf5Link>& links) {
  TF_ASSIGN_OR_RETURN(const std::string start,
                      Read(node, 8, level > 0 ? "TREE" : "SNOD"));
  const uint64_t count = Fields(start).Skip(6).Number(2),
                 own_level = static_cast<uint8_t>(start[5]);
  if (level > 0) {
    if (own_level >= level) return Hdf5Damage("group", node);
    TF_ASSIGN_OR_RETURN(const std::string children,
                        Read(node + 24, count * 16));
    for (Fields fields(children); !fields.rest().empty();)
      TF_RETURN_IF_ERROR(
          AddSymbols(fields.Skip(8).Number(8), own_level, names, links));
    return OkStatus();
  }
  TF_ASSIGN_OR_RETURN(const std::string symbols, Read(node + 8, count * 40));
  for (Fields fields(symbols); !fields.rest().empty(); fields.Skip(20)) {
    const uint64_t name = fields.Number(8), address = fields.Number(8),
                   end = names.find('\0', name);
    const bool soft = fields.Number(4) == 2;
    if (end == names.npos) return Hdf5Damage("group", node);
    TF_RETURN_IF_ERROR(Spend(end - name));
    links.push_back({std::string(names.substr(name, end - name)),
                     soft ? kNoAddress : address});
  }
  return OkStatus();
}

StatusOr<std::optional<std::vector<Hdf5Link>>> Hdf5File::Links(
    const std::vector<Hdf5Message>& header) {
  std::vector<Hdf5Link> links;
  bool group = false;
  for (const Hdf5Message& message : header) {
    Fields fields(message.body);
    if (message.type == Hdf5Message::kSymbolTable) {
      group = true;
      const uint64_t tree = fields.Number(8);
      TF_ASSIGN_OR_RETURN(const std::string heap,
                          Read(fields.Number(8), 32, "HEAP"));
      TF_ASSIGN_OR_RETURN(const std::string names,
                          Read(Fields(heap).Skip(24).Number(8),
                               Fields(heap).Skip(8).Number(8)));
      TF_RETURN_IF_ERROR(AddSymbols(tree, /*level=*/256, names, links));
    } else if (message.type == Hdf5Message::kLinkInfo) {
      group = true;
      const uint64_t flags = fields.Skip(1).Number(1);
      if (fields.Skip(flags & 1 ? 8 : 0).Number(8) != kNoAddress)
        return Hdf5Lacks("a large HDF5 group of the newer kind");
    } else if (message.type == Hdf5Message::kLink) {
      TF_ASSIGN_OR_RETURN(links.emplace_back(), ParseHdf5Link(message));
    }
  }
  if (!group) return std::nullopt;
  return links;
}

StatusOr<std::string_view> Hdf5File::HeapText(std::string_view element) {
  Fields pointer(element);
  const uint64_t size = pointer.Number(4), address = pointer.Number(8),
                 number = pointer.Number(4);
  if (size == 0) return "";
  if (address != heap_address_) {
    heap_.clear();
    heap_address_ = kNoAddress;
    TF_ASSIGN_OR_RETURN(const std::string start, Read(address, 16, "GCOL"));
    TF_ASSIGN_OR_RETURN(const std::string collection,
                        Read(address, Fields(start).Skip(8).Number(8)));
    Fields objects(collection);
    // Number 0 is the free space at the end.
    for (objects.Skip(16); const uint64_t object = objects.Number(2);) {
      const uint64_t length = objects.Skip(6).Number(8);
      heap_[object] = objects.Bytes(length);
      objects.Skip(-length % 8);
    }
    heap_address_ = address;
  }
  const auto found = heap_.find(number);
  if (found == heap_.end() || found->second.size() != size)
    return Hdf5Damage("heap", address);
  TF_RETURN_IF_ERROR(Spend(size));
  return found->second;
}

}  // namespace ckpt
