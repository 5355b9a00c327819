#include "cc/io/ranges.h"

#include <algorithm>
#include <memory>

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

void RequestFrom(const File& file, absl::Span<const ByteRange> ranges,
                 size_t first) {
  while (first < ranges.size()) {
    const Group group = GroupFrom(file, ranges, first);
    file.WillNeed(group.bytes.offset, group.bytes.size);
    first = group.last;
  }
}

}  // namespace

Status VisitRanges(const File& file, absl::Span<const ByteRange> ranges,
                   absl::FunctionRef<Status(size_t, const char*)> visit) {
  std::unique_ptr<char[]> scratch;
  uint64_t scratch_size = 0;
  ColdCacheDetector detector;
  for (size_t i = 0, reads = 0; i < ranges.size(); ++reads) {
    if (detector.TurnedCold(reads)) RequestFrom(file, ranges, i);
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
  return OkStatus();
}

}  // namespace ckpt
