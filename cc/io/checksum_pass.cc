#include "cc/io/checksum_pass.h"

#include <sys/mman.h>
#include <unistd.h>

#include <chrono>

#include "absl/strings/str_format.h"
#include "cc/base/crc32c.h"
#include "cc/base/zip_crc.h"
#include "cc/io/page_cache.h"
#include "cc/io/ranges.h"
#include "zlib.h"

namespace ckpt {
namespace {

// Not in TensorFlow's log, which many programs turn off.
class Explanation {
 public:
  Explanation(const File& file, uint64_t bytes, bool wanted)
      : file_(file), bytes_(bytes), due_(wanted) {}

  void GiveIfSlow() {
    if (due_ &&
        std::chrono::steady_clock::now() - start_ > std::chrono::seconds(2) &&
        due_.exchange(false))
      absl::FPrintF(stderr,
                    "Checking %.0f MB of %s before their first use. The result "
                    "is remembered; verify=False or --no-verify skips this.\n",
                    bytes_ / 1e6, Quote(file_.path()));
  }

 private:
  const File& file_;
  const uint64_t bytes_;
  const std::chrono::steady_clock::time_point start_ =
      std::chrono::steady_clock::now();
  std::atomic<bool> due_;
};

// A mapping spares the copy, but costs a fault for each piece of the page
// cache, whose size nothing tells. So both ways are timed as the pass goes on.
class Race {
 public:
  bool PrefersMapping(int64_t task) const {
    return task % 64 < 2 ? task % 2 : nanos_[true] < nanos_[false];
  }

  void Note(bool mapped, std::chrono::steady_clock::time_point start) {
    const int64_t took = (std::chrono::steady_clock::now() - start).count(),
                  before = nanos_[mapped];
    // One task that was preempted must not decide.
    nanos_[mapped] = before == 0 ? took : std::min(took, before + before / 8);
  }

  void NoteColdMapping() { nanos_[true] = INT64_MAX / 2; }

 private:
  std::atomic<int64_t> nanos_[2] = {};
};

// Nothing if the bytes are not in the page cache, or the mapping has faulted.
std::optional<uint32_t> ChecksumInPlace(const File& file, int64_t offset,
                                        size_t size,
                                        decltype(&ExtendCrc) extend) {
  const std::string_view bytes(file.mapped() + offset, size);
  if (!TouchIfCached(bytes)) return std::nullopt;
  const uint32_t crc = extend(0, bytes);
  // Or the whole file would count as the process's resident memory.
  const int64_t lead = offset % getpagesize();
  madvise(const_cast<char*>(bytes.data()) - lead, size + lead, MADV_DONTNEED);
  const StatusOr<Revision> now = file.CurrentRevision();
  return now.ok() && !now->mapping_lost ? std::optional(crc) : std::nullopt;
}

}  // namespace

StatusOr<uint32_t> ChecksumOf(const File& file, const Region& region,
                              bool explains, const Workers& workers) {
  Explanation explanation(file, region.size, explains);
  Region::Lead lead;
  if (region.lead) {
    TF_ASSIGN_OR_RETURN(lead, region.lead(file));
  }
  const bool zip = region.kind == Region::kZipCrc,
             direct = !file.remote() && IsBeyondMemory(region.size);
  const int64_t offset = region.offset + lead.bytes,
                size = region.size - lead.bytes,
                step = direct ? 1 << 20 : ReadBytes(file),
                grain = file.remote() ? step : 4 << 20;
  std::vector<uint32_t> parts((size + grain - 1) / grain);
  const auto extend =
      zip ? +[](uint32_t crc,
                std::string_view bytes) { return ExtendZipCrc(crc, bytes); }
          : ExtendCrc;
  const auto by_copying = [&](int64_t begin,
                              int64_t end) -> StatusOr<uint32_t> {
    const std::unique_ptr<char[]> memory(new char[std::min(step, size) + 64]);
    // The kernel copies fastest to the start of a cache line.
    char* const buffer =
        memory.get() + -reinterpret_cast<uintptr_t>(memory.get()) % 64;
    uint32_t crc = 0;
    for (int64_t at = begin; at < end; at += step) {
      const size_t length = std::min(step, end - at);
      TF_RETURN_IF_ERROR(direct ? file.ReadDirect(offset + at, length, buffer)
                                : file.Read(offset + at, length, buffer));
      crc = extend(crc, {buffer, length});
    }
    return crc;
  };
  Race race;
  const auto task = [&](int64_t begin, int64_t end) -> Status {
    const auto start = std::chrono::steady_clock::now();
    const bool maps = !direct && file.mapped() != nullptr &&
                      race.PrefersMapping(begin / grain);
    std::optional<uint32_t> crc;
    if (maps) crc = ChecksumInPlace(file, offset + begin, end - begin, extend);
    const bool is_in_place = crc.has_value();
    if (!is_in_place) {
      if (maps) race.NoteColdMapping();
      TF_ASSIGN_OR_RETURN(crc, by_copying(begin, end));
    }
    parts[begin / grain] = *crc;
    race.Note(is_in_place, start);
    explanation.GiveIfSlow();
    return OkStatus();
  };
  TF_RETURN_IF_ERROR((direct || file.remote() ? workers.Waiting(8) : workers)
                         .ForRanges(size, grain, task));
  uint32_t crc = lead.crc;
  for (int64_t at = 0; at < size; at += grain) {
    const int64_t length = std::min(grain, size - at);
    crc = zip ? crc32_combine(crc, parts[at / grain], length)
              : ConcatCrc(crc, parts[at / grain], length);
  }
  return crc;
}

}  // namespace ckpt
