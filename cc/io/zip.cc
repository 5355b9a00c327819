#include "cc/io/zip.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "cc/base/fields.h"
#include "cc/io/directory.h"
#include "cc/io/scratch_file.h"

namespace ckpt {
namespace {

constexpr uint64_t kSeeZip64 = 0xffffffff;

// Where the list of members lies.
StatusOr<ByteRange> FindZipDirectory(const File& file) {
  constexpr uint64_t kEndBytes = 22, kLocatorBytes = 20, kEnd64Bytes = 56;
  const uint64_t tail_size =
      std::min<uint64_t>(file.size(), kLocatorBytes + kEndBytes + 0xffff);
  TF_ASSIGN_OR_RETURN(const std::string tail,
                      file.ReadString(file.size() - tail_size, tail_size));
  const size_t end = tail.size() < kEndBytes
                         ? tail.npos
                         : tail.rfind("PK\5\6", tail.size() - kEndBytes);
  if (end == tail.npos)
    return DataLoss(
        "its ", file.size(),
        " bytes do not end as a zip archive's do; it may be truncated");
  Fields record(std::string_view(tail).substr(end + 12));
  ByteRange range;
  range.size = record.Number(4);
  range.offset = record.Number(4);
  if (end >= kLocatorBytes &&
      tail.compare(end - kLocatorBytes, 4, "PK\6\7") == 0) {
    const uint64_t at =
        Fields(std::string_view(tail).substr(end - 12)).Number(8);
    if (file.size() < kEnd64Bytes || at > file.size() - kEnd64Bytes)
      return DataLoss("its Zip64 record lies outside it");
    TF_ASSIGN_OR_RETURN(const std::string bytes,
                        file.ReadString(at, kEnd64Bytes));
    Fields record64(bytes);
    range.size = record64.Skip(40).Number(8);
    range.offset = record64.Number(8);
  }
  if (range.offset > file.size() || range.size > file.size() - range.offset)
    return DataLoss("its list of members lies outside it");
  if (range.size > 1 << 30)
    return PastLimit("its list of members passes the limit of 1 GiB");
  return range;
}

// `stored.offset` comes in as that of the member's own header.
Status PlaceZipMember(ZipMember& member) {
  const File& file = *member.archive;
  const uint64_t header_size = 30 + member.name.size();
  ByteRange& stored = member.stored;
  if (stored.offset > file.size() || header_size > file.size() - stored.offset)
    return DataLoss("it lies outside the archive");
  TF_ASSIGN_OR_RETURN(const std::string bytes,
                      file.ReadString(stored.offset, header_size));
  Fields header(bytes);
  const uint64_t name_size = header.Skip(26).Number(2),
                 extra_size = header.Number(2);
  if (!StartsAsZip(bytes) || name_size != member.name.size() ||
      header.rest() != member.name)
    return DataLoss("its header is damaged");
  stored.offset += header_size + extra_size;
  if (stored.offset > file.size() || stored.size > file.size() - stored.offset)
    return DataLoss("it passes the end of the archive");
  if (member.deflated ? member.size / 1032 > stored.size
                      : member.size != stored.size)
    return DataLoss("its ", member.size, " bytes cannot be stored in ",
                    stored.size);
  return OkStatus();
}

StatusOr<std::shared_ptr<ZipMember>> TakeZipMember(Fields& list,
                                                   const FilePtr& archive) {
  auto member = std::make_shared<ZipMember>();
  const bool marked = list.Bytes(4) == "PK\1\2";
  const uint64_t flags = list.Skip(4).Number(2), method = list.Number(2);
  member->archive = archive;
  member->deflated = method == 8;
  member->crc = list.Skip(4).Number(4);
  member->stored.size = list.Number(4);
  member->size = list.Number(4);
  const uint64_t name_size = list.Number(2), extra_size = list.Number(2),
                 comment_size = list.Number(2);
  member->stored.offset = list.Skip(8).Number(4);
  member->name = list.Bytes(name_size);
  for (Fields extras(list.Bytes(extra_size)); !extras.rest().empty();) {
    const uint64_t kind = extras.Number(2);
    Fields extra(extras.Bytes(extras.Number(2)));
    for (uint64_t* field :
         {&member->size, &member->stored.size, &member->stored.offset}) {
      if (kind == 1 && *field == kSeeZip64) *field = extra.Number(8);
    }
  }
  if (!marked || !list.Skip(comment_size).ok())
    return DataLoss("its list of members is damaged");
  const Status status = (flags & 1) || (method != 0 && method != 8)
                            ? absl::UnimplementedError(
                                  "it is encrypted, or compressed by another "
                                  "method than deflate; unpack the archive")
                            : PlaceZipMember(*member);
  if (!status.ok() && !absl::IsDataLoss(status) &&
      !absl::IsUnimplemented(status))
    return status;
  member->error =
      WithContext(status, absl::StrCat("the member ", Quote(member->name),
                                       " of ", Quote(archive->path())));
  return member;
}

Status CopyZipMember(const ZipMember& member, const Workers& workers,
                     absl::FunctionRef<Status(std::string_view)> write) {
  TF_ASSIGN_OR_RETURN(const auto stream, member.Stream());
  for (std::string buffer(std::min<uint64_t>(member.size + 1, 1 << 20), '\0');
       ;) {
    TF_RETURN_IF_ERROR(workers.CheckStop());
    TF_ASSIGN_OR_RETURN(const size_t got,
                        stream->Read(buffer.data(), buffer.size()));
    TF_RETURN_IF_ERROR(write({buffer.data(), got}));
    if (got < buffer.size()) break;
  }
  member.verified = true;
  return OkStatus();
}

const Digest& DigestOf(const ZipMember& member) {
  return member.archive->digests().Of({member.stored.offset, member.size,
                                       Region::kZipCrc, member.crc,
                                       member.name});
}

}  // namespace

StatusOr<std::unique_ptr<ByteStream>> ZipMember::Stream() const {
  TF_RETURN_IF_ERROR(error);
  return std::make_unique<ByteStream>(
      archive, stored,
      deflated ? ByteStream::Coding::kDeflate : ByteStream::Coding::kPlain,
      ByteStream::Expected{name, size, crc});
}

StatusOr<FileRange> ZipMember::Contents(const Workers& workers) const {
  TF_RETURN_IF_ERROR(error);
  if (!deflated)
    return FileRange{archive, stored.offset, size, &DigestOf(*this)};
  ScratchFile scratch(archive->path());
  TF_RETURN_IF_ERROR(CopyZipMember(*this, workers, [&](std::string_view bytes) {
    return scratch.Append(bytes);
  }));
  TF_ASSIGN_OR_RETURN(FilePtr file, scratch.Finish());
  return FileRange{std::move(file), 0, size};
}

Status ZipMember::Verify(const Workers& workers) const {
  verified = false;
  if (deflated || !error.ok())
    return CopyZipMember(*this, workers,
                         [](std::string_view) { return OkStatus(); });
  TF_RETURN_IF_ERROR(DigestOf(*this).Verify(workers));
  verified = true;
  return OkStatus();
}

bool StartsAsZip(std::string_view head) {
  return absl::StartsWith(head, "PK\3\4") || absl::StartsWith(head, "PK\5\6");
}

StatusOr<ZipMembers> ListZip(const FilePtr& archive) {
  ZipMembers members;
  const auto read = [&]() -> Status {
    TF_ASSIGN_OR_RETURN(const ByteRange range, FindZipDirectory(*archive));
    TF_ASSIGN_OR_RETURN(const std::string bytes,
                        archive->ReadString(range.offset, range.size));
    for (Fields list(bytes); !list.rest().empty();) {
      TF_ASSIGN_OR_RETURN(auto member, TakeZipMember(list, archive));
      if (!absl::EndsWith(member->name, "/") &&
          !absl::StartsWith(member->name, "__MACOSX/"))
        members.push_back(std::move(member));
    }
    return OkStatus();
  };
  TF_RETURN_IF_ERROR(WithContext(read(), Quote(archive->path())));
  return members;
}

}  // namespace ckpt
