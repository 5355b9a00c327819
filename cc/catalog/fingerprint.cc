#include "cc/catalog/fingerprint.h"

#include <algorithm>

#include "cc/base/crc32c.h"
#include "cc/io/ranges.h"
#include "tensorflow/core/platform/fingerprint.h"

namespace ckpt {
namespace {

StatusOr<uint64_t> Stamp(const File& file) {
  constexpr uint64_t kMaxHashedBytes = 64 << 20;
  // Whole seconds, which is all that archives and some copies keep.
  if (file.size() > kMaxHashedBytes)
    return file.modified_nanos() / 1'000'000'000;
  uint32_t crc = 0;
  for (uint64_t at = 0; at < file.size(); at += ReadBytes(file)) {
    TF_ASSIGN_OR_RETURN(
        const std::string bytes,
        file.ReadString(at,
                        std::min<uint64_t>(ReadBytes(file), file.size() - at)));
    crc = ExtendCrc(crc, bytes);
  }
  TF_RETURN_IF_ERROR(file.CheckIntact());
  return crc;
}

}  // namespace

StatusOr<std::string> FingerprintOf(const Catalog& catalog) {
  uint64_t hash = 0;
  const auto add = [&](uint64_t value) {
    hash = tsl::FingerprintCat64(hash, value);
  };
  for (const Entry& entry : catalog.entries) {
    add(tsl::Fingerprint64(entry.name));
    add(entry.dtype);
    for (int64_t dim : entry.shape) add(dim);
    if (!entry.error.ok()) continue;
    for (const Piece& piece : entry.pieces) {
      for (int64_t start : piece.start) add(start);
      add(piece.crc.value_or(0));
    }
  }
  for (const FilePtr& file : catalog.files_without_checksums) {
    TF_ASSIGN_OR_RETURN(const uint64_t stamp, Stamp(*file));
    add(file->size());
    add(stamp);
  }
  return absl::StrCat(absl::Hex(hash, absl::kZeroPad16));
}

}  // namespace ckpt
