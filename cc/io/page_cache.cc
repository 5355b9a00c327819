#include "cc/io/page_cache.h"

#include <sched.h>

#include <cstdlib>

#include "absl/strings/numbers.h"
#include "cc/base/memory.h"
#include "cc/io/ranges.h"

namespace ckpt {
namespace {

uint64_t CacheBytes() {
  if (uint64_t set; absl::SimpleAtoi(
          absl::NullSafeStringView(std::getenv("CKPT_CACHE_BYTES")), &set))
    return set;
  return MeasureMemory().total / 4 * 3;
}

class UncachedFile : public File {
 public:
  explicit UncachedFile(FilePtr file)
      : File(file->path(), file->size(), file->modified_nanos()),
        file_(std::move(file)) {}

  Status Read(uint64_t offset, size_t length, char* out) const override {
    return length < kSmallReadBytes ? file_->Read(offset, length, out)
                                    : file_->ReadDirect(offset, length, out);
  }
  Status ReadMany(absl::Span<const ReadRequest> requests) const override {
    std::vector<ReadRequest> small;
    for (const ReadRequest& request : requests) {
      if (request.size < kSmallReadBytes) {
        small.push_back(request);
      } else {
        TF_RETURN_IF_ERROR(Read(request.offset, request.size, request.out));
      }
    }
    return file_->ReadMany(small);
  }
  StatusOr<Revision> CurrentRevision() const override {
    return file_->CurrentRevision();
  }
  bool uncached() const override { return true; }

 private:
  const FilePtr file_;
};

}  // namespace

bool IsBeyondMemory(uint64_t bytes) {
  static const uint64_t limit = CacheBytes();
  return bytes > limit;
}

FilePtr Uncached(FilePtr file) {
  return std::make_shared<UncachedFile>(std::move(file));
}

bool TouchIfCached(std::string_view mapped) {
  // One fault maps this much, as far as it is cached.
  constexpr size_t kStep = 64 << 10;
  ColdCacheDetector detector;
  for (size_t step = 0; step * kStep < mapped.size(); ++step) {
    if (detector.TurnedCold(step)) return false;
    static_cast<const volatile char*>(mapped.data())[step * kStep];
  }
  return true;
}

void MapCachedPages(std::string_view mapped) {
  constexpr size_t kStep = 1 << 20;
  for (size_t step = 0, cold = 0;
       step * kStep < mapped.size() && cold < 8 + step / 2; ++step) {
    cold += !TouchIfCached(mapped.substr(step * kStep, kStep));
    // Look-ups that are being served come first.
    sched_yield();
  }
}

}  // namespace ckpt
