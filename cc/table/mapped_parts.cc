#include "cc/table/mapped_parts.h"

#include "cc/io/scratch_file.h"
#include "cc/read/slices.h"

namespace ckpt {
namespace {

StatusOr<FilePtr> CopyToScratch(const Entry& part, const Workers& workers) {
  const Piece& piece = part.pieces[0];
  std::optional<ScratchFile> scratch;
  TF_RETURN_IF_ERROR(DigestOf(piece).Read(workers, [&] {
    scratch.emplace(std::string(part.source));
    return Workers().ForRanges(
        piece.size, 8 << 20, [&](int64_t begin, int64_t end) -> Status {
          TF_RETURN_IF_ERROR(workers.CheckStop());
          TF_ASSIGN_OR_RETURN(
              const std::string bytes,
              piece.file->ReadString(piece.offset + begin, end - begin));
          return scratch->Append(bytes);
        });
  }));
  return scratch->Finish();
}

}  // namespace

StatusOr<std::shared_ptr<const MappedParts>> MappedParts::Of(
    std::vector<const Entry*> parts, std::shared_ptr<const void> owner,
    const Workers& workers) {
  const auto mapped = std::make_shared<MappedParts>();
  for (const Entry* part : parts)
    TF_RETURN_IF_ERROR(mapped->Add(*part, workers));
  mapped->parts_ = std::move(parts);
  mapped->owner_ = std::move(owner);
  return mapped;
}

Status MappedParts::Add(const Entry& part, const Workers& workers) {
  FilePtr& file = files_.emplace_back();
  std::string_view& bytes = bytes_.emplace_back();
  if (part.pieces.empty()) return OkStatus();
  const Piece& piece = part.pieces[0];
  // One Read covers one file.
  if (piece.file->mapped() != nullptr &&
      (mapped_file_ == nullptr || mapped_file_ == piece.file.get())) {
    mapped_file_ = (file = piece.file).get();
    in_place_.push_back(&DigestOf(piece));
    bytes = {file->mapped() + piece.offset, piece.size};
    return OkStatus();
  }
  TF_ASSIGN_OR_RETURN(file, CopyToScratch(part, workers));
  if (file->mapped() == nullptr)
    return PastLimit("cannot map the index of ", Quote(part.source));
  bytes = {file->mapped(), piece.size};
  return OkStatus();
}

void MappedParts::WillNeed(size_t part, uint64_t offset, uint64_t size) const {
  if (const FilePtr& file = files_[part])
    file->WillNeed(bytes_[part].data() - file->mapped() + offset, size);
}

void MappedParts::MapCachedPages() const {
  for (const Entry* part : parts_) ckpt::MapCachedPages(*part);
}

Status MappedParts::Prefetch() const {
  for (const Entry* part : parts_) TF_RETURN_IF_ERROR(ckpt::Prefetch(*part));
  return OkStatus();
}

}  // namespace ckpt
