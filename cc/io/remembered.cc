#include "cc/io/remembered.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>

#include "absl/algorithm/container.h"
#include "absl/cleanup/cleanup.h"
#include "absl/strings/string_view.h"
#include "tensorflow/core/platform/fingerprint.h"

namespace ckpt {
namespace {

// Each record proves itself, so that writers need no lock.
struct Record {
  static uint32_t Seal(uint64_t key, uint32_t crc) {
    return tsl::FingerprintCat64(key, crc) | 1;
  }
  bool is_whole() const { return seal == Seal(key, crc); }

  uint64_t key;
  uint32_t crc;
  uint32_t seal;
};
using Bucket = std::array<Record, 16>;
constexpr uint64_t kRememberedBytes = 1 << 20;

off_t PlaceOf(uint64_t key) {
  return key % (kRememberedBytes / sizeof(Bucket)) * sizeof(Bucket);
}

int OpenRemembered(bool to_write) {
  std::filesystem::path folder =
      absl::NullSafeStringView(std::getenv("XDG_CACHE_HOME"));
  if (!folder.is_absolute())
    (folder = absl::NullSafeStringView(std::getenv("HOME"))) /= ".cache";
  if (!folder.is_absolute()) return -1;
  folder /= "tfckpt";
  if (std::error_code ignored; to_write)
    std::filesystem::create_directories(folder, ignored);
  return open((folder / "checksums").c_str(),
              (to_write ? O_RDWR | O_CREAT : O_RDONLY) | O_CLOEXEC | O_NONBLOCK,
              0600);
}

Bucket ReadBucket(int descriptor, uint64_t key) {
  Bucket bucket = {};
  return pread(descriptor, &bucket, sizeof bucket, PlaceOf(key)) < 0 ? Bucket{}
                                                                     : bucket;
}

}  // namespace

std::optional<uint32_t> RecallChecksum(uint64_t key) {
  const int descriptor = OpenRemembered(/*to_write=*/false);
  if (descriptor < 0) return std::nullopt;
  const absl::Cleanup closer = [&] { close(descriptor); };
  for (const Record& record : ReadBucket(descriptor, key)) {
    if (record.key == key && record.is_whole()) return record.crc;
  }
  return std::nullopt;
}

void RememberChecksum(uint64_t key, uint32_t crc) {
  // A write past this limit would end the process.
  if (rlimit size;
      getrlimit(RLIMIT_FSIZE, &size) != 0 || size.rlim_cur < kRememberedBytes)
    return;
  const int descriptor = OpenRemembered(/*to_write=*/true);
  if (descriptor < 0) return;
  const absl::Cleanup closer = [&] { close(descriptor); };
  const Bucket bucket = ReadBucket(descriptor, key);
  auto place = absl::c_find_if(
      bucket, [&](const Record& old) { return old.key == key; });
  if (place == bucket.end())
    place = absl::c_find_if(bucket,
                            [](const Record& old) { return !old.is_whole(); });
  if (place == bucket.end()) place = &bucket[(key >> 32) % bucket.size()];
  const Record record{key, crc, Record::Seal(key, crc)};
  [[maybe_unused]] const ssize_t written =
      pwrite(descriptor, &record, sizeof record,
             PlaceOf(key) + (place - bucket.begin()) * sizeof record);
}

}  // namespace ckpt
