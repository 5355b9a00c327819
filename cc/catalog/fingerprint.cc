#include "cc/catalog/fingerprint.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "cc/base/crc32c.h"
#include "cc/catalog/checksums.h"
#include "cc/io/ranges.h"
#include "tensorflow/core/platform/fingerprint.h"

namespace ckpt {
namespace {

constexpr uint64_t kMaxHashedBytes = 64 << 20;

// The large pieces share the pass, so that using them takes no second one.
StatusOr<uint64_t> HashContents(const Catalog& catalog, const File& file,
                                const Workers& workers) {
  std::vector<const Digest*> parts;
  for (const Entry& entry : catalog.entries) {
    for (const Piece& piece : entry.pieces) {
      if (piece.file.get() == &file && entry.error.ok() &&
          entry.member == nullptr && piece.size >= Digest::kRememberedBytes)
        parts.push_back(&DigestOf(piece));
    }
  }
  absl::c_sort(parts, [](const Digest* a, const Digest* b) {
    return a->region().offset < b->region().offset;
  });
  return file.digests().Of({0, file.size()}).Value(workers, parts);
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
  uint64_t hash = 0;
  TF_RETURN_IF_ERROR(
      VisitRanges(*file, samples, [&](size_t i, const char* bytes) {
        hash =
            tsl::FingerprintCat64(hash, ExtendCrc(0, {bytes, samples[i].size}));
        return OkStatus();
      }));
  TF_RETURN_IF_ERROR(file->CheckIntact());
  return hash;
}

}  // namespace

StatusOr<std::string> FingerprintOf(const Catalog& catalog,
                                    FingerprintRecipe recipe,
                                    const Workers& workers) {
  const bool sampled = recipe == FingerprintRecipe::kSamples,
             every_byte = recipe == FingerprintRecipe::kEveryByte;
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
    if (!entry.error.ok() && !sampled && !every_byte) continue;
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
  for (size_t i = 0; every_byte && i < catalog.members.size(); ++i) {
    add(catalog.members[i]->size);
    add(catalog.members[i]->crc);
  }
  for (const FilePtr& file : catalog.files_without_checksums) {
    const auto is_in_file = [&](const auto& each) {
      return each->archive == file;
    };
    if (every_byte && absl::c_any_of(catalog.members, is_in_file)) continue;
    StatusOr<uint64_t> stamp = file->modified_nanos() / 1'000'000'000;
    if (every_byte || file->size() <= kMaxHashedBytes) {
      stamp = HashContents(catalog, *file, workers);
    } else if (sampled) {
      stamp = HashSamples(file, std::move(ends[file.get()]));
    }
    TF_RETURN_IF_ERROR(stamp.status());
    add(file->size());
    add(*stamp);
  }
  return absl::StrCat(absl::Hex(hash, absl::kZeroPad16));
}

StatusOr<std::string> FingerprintOf(
    const Catalog& catalog, const Entry& entry, FingerprintRecipe recipe,
    absl::FunctionRef<StatusOr<std::string>()> whole, const Workers& workers) {
  Catalog alone{{entry}};
  Entry& own = alone.entries[0];
  const auto is_plain = [](const Piece& piece) {
    return piece.file && !piece.big_endian && !piece.strides;
  };
  if (catalog.files_without_checksums.empty()) {
    own.name.clear();
  } else if (recipe == FingerprintRecipe::kEveryByte && entry.error.ok() &&
             entry.member == nullptr &&
             absl::c_all_of(entry.pieces, is_plain)) {
    own.name.clear();
    for (Piece& piece : own.pieces) {
      TF_ASSIGN_OR_RETURN(piece.crc, DigestOf(piece).Value(workers));
    }
  } else {
    TF_ASSIGN_OR_RETURN(const std::string rest, whole());
    own.name += rest;
  }
  return FingerprintOf(alone, FingerprintRecipe::kSamples);
}

}  // namespace ckpt
