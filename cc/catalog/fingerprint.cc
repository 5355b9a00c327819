#include "cc/catalog/fingerprint.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "cc/base/crc32c.h"
#include "cc/catalog/unchanged.h"
#include "cc/io/ranges.h"
#include "tensorflow/core/platform/fingerprint.h"

namespace ckpt {
namespace {

constexpr uint64_t kMaxHashedBytes = 64 << 20;

StatusOr<uint64_t> HashContents(const File& file) {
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

// `samples` starts with the ends of the file's pieces.
StatusOr<uint64_t> HashSamples(const FilePtr& file,
                               std::vector<ByteRange> samples) {
  constexpr uint64_t kBlocks = 256, kBlockBytes = 4096;
  for (uint64_t i = 0; i < kBlocks; ++i)
    samples.push_back(
        {(file->size() - kBlockBytes) / (kBlocks - 1) * i, kBlockBytes});
  std::sort(samples.begin(), samples.end(), [](ByteRange a, ByteRange b) {
    return std::tie(a.offset, a.size) < std::tie(b.offset, b.size);
  });
  uint64_t hash;
  TF_RETURN_IF_ERROR(ReadUnchanged(Piece{{}, {}, file}, Workers(), [&] {
    hash = 0;
    return VisitRanges(*file, samples, [&](size_t i, const char* bytes) {
      hash =
          tsl::FingerprintCat64(hash, ExtendCrc(0, {bytes, samples[i].size}));
      return OkStatus();
    });
  }));
  return hash;
}

}  // namespace

StatusOr<std::string> FingerprintOf(const Catalog& catalog,
                                    FingerprintRecipe recipe) {
  const bool sampled = recipe == FingerprintRecipe::kSamples;
  absl::flat_hash_map<const File*, std::vector<ByteRange>> ends;
  uint64_t hash = 0;
  const auto add = [&](uint64_t value) {
    hash = tsl::FingerprintCat64(hash, value);
  };
  for (const Entry& entry : catalog.entries) {
    add(tsl::Fingerprint64(entry.name));
    add(entry.dtype);
    for (int64_t dim : entry.shape) add(dim);
    if (entry.member != nullptr) add(entry.member->crc);
    if (entry.derived) add(entry.derived->identity());
    if (!entry.error.ok() && !sampled) continue;
    for (const Piece& piece : entry.pieces) {
      for (int64_t start : piece.start) add(start);
      add(piece.crc.value_or(0));
      if (!sampled || piece.crc || !piece.file) continue;
      const uint64_t bytes = std::min<uint64_t>(piece.size, 1024);
      std::vector<ByteRange>& ranges = ends[piece.file.get()];
      ranges.push_back({piece.offset, bytes});
      if (bytes < piece.size)
        ranges.push_back({piece.offset + piece.size - bytes, bytes});
    }
  }
  for (const FilePtr& file : catalog.files_without_checksums) {
    StatusOr<uint64_t> stamp = file->modified_nanos() / 1'000'000'000;
    if (file->size() <= kMaxHashedBytes) {
      stamp = HashContents(*file);
    } else if (sampled) {
      stamp = HashSamples(file, std::move(ends[file.get()]));
    }
    TF_RETURN_IF_ERROR(stamp.status());
    add(file->size());
    add(*stamp);
  }
  return absl::StrCat(absl::Hex(hash, absl::kZeroPad16));
}

}  // namespace ckpt
