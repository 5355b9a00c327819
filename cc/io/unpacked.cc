#include "cc/io/unpacked.h"

#include "absl/strings/match.h"
#include "cc/io/file_head.h"
#include "cc/io/zip.h"

namespace ckpt {

std::string_view CompressionOf(std::string_view head) {
  using namespace std::string_view_literals;
  if (absl::StartsWith(head, "BZh") && head.size() >= 10 &&
      (head.substr(4, 6) == "1AY&SY" || head[4] == '\x17'))
    return "bzip2";
  for (const auto& [magic, name] :
       {std::pair("\x1f\x8b"sv, "gzip"),
        std::pair("\xfd"
                  "7zXZ\0"sv,
                  "xz"),
        std::pair("\x28\xb5\x2f\xfd"sv, "Zstandard"),
        std::pair("7z\xbc\xaf\x27\x1c"sv, "7z")}) {
    if (absl::StartsWith(head, magic)) return name;
  }
  return "";
}

bool StartsAsTar(std::string_view head) {
  return head.size() > 264 && head.substr(257, 5) == "ustar" &&
         (head[262] == '\0' || head[264] == '\0');
}

StatusOr<std::unique_ptr<ByteStream>> OpenUnpacked(std::string_view path,
                                                   std::string_view wanted) {
  TF_ASSIGN_OR_RETURN(const FilePtr file, OpenFile(path));
  TF_RETURN_IF_ERROR(RefuseLfsPointer(*file));
  TF_ASSIGN_OR_RETURN(const FileHead head, FileHead::Of(file));
  if (StartsAsZip(head.bytes) || !wanted.empty()) {
    TF_ASSIGN_OR_RETURN(const ZipMembers members, ListZip(file));
    for (const auto& member : members) {
      if (wanted.empty() ? members.size() == 1 : member->name == wanted)
        return member->Stream();
    }
    if (!wanted.empty())
      return NotFound(Quote(file->path()), " has no member ", Quote(wanted));
    return InvalidArgument(Quote(file->path()), " is a zip archive of ",
                           members.size(), " files, not one text file; ",
                           absl::EndsWith(path, ".keras")
                               ? "Vocabulary.from_keras reads a layer's tokens"
                               : "unpack the one that you want");
  }
  const std::string_view compression = CompressionOf(head.bytes);
  if (!compression.empty() && compression != "gzip")
    return InvalidArgument(Quote(file->path()), " is compressed with ",
                           compression, "; unpack it, or use gzip or zip");
  auto stream = std::make_unique<ByteStream>(file, ByteRange{0, file->size()},
                                             compression.empty()
                                                 ? ByteStream::Coding::kPlain
                                                 : ByteStream::Coding::kGzip);
  TF_ASSIGN_OR_RETURN(const std::string_view start, stream->Peek(512));
  if (StartsAsTar(start))
    return InvalidArgument(Quote(file->path()), " is a tar archive; unpack it");
  return stream;
}

}  // namespace ckpt
