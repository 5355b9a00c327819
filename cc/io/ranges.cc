#include "cc/io/ranges.h"

#include <sys/resource.h>

#include <algorithm>
#include <memory>
#include <vector>

namespace ckpt {
namespace {

// Ranges up to index `last`, exclusive, served by one read.
struct Group {
  ByteRange bytes;
  size_t last;
};

Group GroupFrom(const File& file, absl::Span<const ByteRange> ranges,
                size_t first) {
  const uint64_t gap = MergeBytes(file), most = ReadBytes(file),
                 begin = ranges[first].offset;
  uint64_t end = begin + ranges[first].size;
  size_t last = first + 1;
  for (; last < ranges.size(); ++last) {
    const uint64_t next_end =
        std::max(end, ranges[last].offset + ranges[last].size);
    const bool near =
        ranges[last].offset >= begin && ranges[last].offset <= end + gap;
    if (!near || (next_end > end && next_end - begin > most)) break;
    end = next_end;
  }
  return {{begin, end - begin}, last};
}

// Reads a few megabytes of groups at once, and moves `next` past them.
Status VisitWave(const File& file, absl::Span<const ByteRange> ranges,
                 size_t& next,
                 absl::FunctionRef<Status(size_t, const char*)> visit) {
  std::vector<Group> groups;
  uint64_t bytes = 0;
  for (size_t i = next;
       i < ranges.size() && bytes < 8 * uint64_t(ReadBytes(file));
       i = groups.back().last)
    bytes += groups.emplace_back(GroupFrom(file, ranges, i)).bytes.size;
  const std::unique_ptr<char[]> scratch(new char[bytes]);
  std::vector<ReadRequest> requests;
  char* at = scratch.get();
  for (const auto& [span, last] : groups) {
    if (span.size > 0) requests.push_back({span.offset, span.size, at});
    at += span.size;
  }
  TF_RETURN_IF_ERROR(file.ReadMany(requests));
  at = scratch.get();
  for (const auto& [span, last] : groups) {
    for (; next < last; ++next)
      TF_RETURN_IF_ERROR(visit(next, at + (ranges[next].offset - span.offset)));
    at += span.size;
  }
  return OkStatus();
}

}  // namespace

int64_t ColdCacheDetector::CountSleeps() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw + usage.ru_majflt;
}

bool ColdCacheDetector::Check(int64_t reads_done) {
  const auto now = std::chrono::steady_clock::now();
  const std::chrono::microseconds usual(40 + 5 * (reads_done - last_reads_));
  const bool cold = now - last_time_ > usual && CountSleeps() > sleeps_;
  last_time_ = now;
  last_reads_ = reads_done;
  next_check_ = cold ? INT64_MAX : reads_done * 4;
  return cold;
}

Status VisitRanges(const File& file, absl::Span<const ByteRange> ranges,
                   absl::FunctionRef<Status(size_t, const char*)> visit) {
  std::unique_ptr<char[]> scratch;
  uint64_t scratch_size = 0;
  ColdCacheDetector detector;
  size_t i = 0;
  for (size_t reads = 0;
       i < ranges.size() && !file.remote() && !detector.TurnedCold(reads);
       ++reads) {
    const auto [span, last] = GroupFrom(file, ranges, i);
    const char* bytes = "";
    if (span.size < kSmallReadBytes && file.MappingPays()) {
      bytes = file.mapped() + span.offset;
    } else if (span.size > 0) {
      if (span.size > scratch_size)
        scratch.reset(new char[scratch_size = span.size]);
      TF_RETURN_IF_ERROR(file.Read(span.offset, span.size, scratch.get()));
      bytes = scratch.get();
    }
    for (; i < last; ++i)
      TF_RETURN_IF_ERROR(visit(i, bytes + (ranges[i].offset - span.offset)));
  }
  while (i < ranges.size())
    TF_RETURN_IF_ERROR(VisitWave(file, ranges, i, visit));
  return OkStatus();
}

}  // namespace ckpt
