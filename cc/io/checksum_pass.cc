#include "cc/io/checksum_pass.h"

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
  const auto task = [&](int64_t begin, int64_t end) {
    const std::unique_ptr<char[]> memory(new char[std::min(step, size) + 64]);
    // The kernel copies fastest to the start of a cache line.
    char* const buffer =
        memory.get() + -reinterpret_cast<uintptr_t>(memory.get()) % 64;
    uint32_t& crc = parts[begin / grain];
    for (int64_t at = begin; at < end; at += step) {
      const size_t length = std::min(step, end - at);
      TF_RETURN_IF_ERROR(direct ? file.ReadDirect(offset + at, length, buffer)
                                : file.Read(offset + at, length, buffer));
      crc = zip ? ExtendZipCrc(crc, {buffer, length})
                : ExtendCrc(crc, {buffer, length});
    }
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
