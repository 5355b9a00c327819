#include "cc/read/piece_copy.h"

#include <algorithm>
#include <cstring>

#include "cc/base/crc32c.h"
#include "cc/catalog/string_layout.h"
#include "cc/catalog/variant_layout.h"
#include "cc/io/ranges.h"

namespace ckpt {
namespace {

// Some of one pass of the innermost loop.
struct Run {
  Offsets at;
  int64_t count;
};

// A pattern as few loops as possible, with its elements numbered in order.
class Pattern {
 public:
  Pattern(absl::Span<const Offsets> origins, absl::Span<const Axis> axes,
          int64_t widest_step)
      : origins_(origins) {
    for (const Axis& axis : axes) {
      if (axis.count == 1) continue;
      per_origin_ *= axis.count;
      if (!axes_.empty() &&
          axes_.back().step.source == axis.count * axis.step.source &&
          axes_.back().step.target == axis.count * axis.step.target) {
        axes_.back() = {axes_.back().count * axis.count, axis.step};
      } else {
        axes_.push_back(axis);
      }
    }
    // A run is read as one range, so elements far apart get a run each.
    if (!axes_.empty() && axes_.back().step.source > 0 &&
        axes_.back().step.source <= widest_step) {
      inner_ = axes_.back();
      axes_.pop_back();
    }
  }

  int64_t size() const { return per_origin_ * origins_.size(); }
  const Axis& inner() const { return inner_; }

  std::vector<Run> Runs(int64_t begin, int64_t end) const {
    std::vector<Run> runs;
    runs.reserve((end - begin) / inner_.count + 2);
    for (int64_t pass = begin / inner_.count, skip = begin % inner_.count;
         begin < end; ++pass, skip = 0) {
      Run run{{skip * inner_.step.source, skip * inner_.step.target},
              std::min(inner_.count - skip, end - begin)};
      int64_t rest = pass;
      for (auto axis = axes_.rbegin(); axis != axes_.rend();
           rest /= axis->count, ++axis) {
        run.at.source += rest % axis->count * axis->step.source;
        run.at.target += rest % axis->count * axis->step.target;
      }
      run.at.source += origins_[rest].source;
      run.at.target += origins_[rest].target;
      runs.push_back(run);
      begin += run.count;
    }
    return runs;
  }

 private:
  const absl::Span<const Offsets> origins_;
  absl::InlinedVector<Axis, 4> axes_;
  Axis inner_{1, {1, 1}};
  int64_t per_origin_ = 1;
};

template <int64_t kSize>
void CopyStrided(const char* from, char* to, int64_t count, Offsets step) {
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(to + i * step.target * kSize, from + i * step.source * kSize,
                kSize);
}

void CopyRun(const char* from, char* to, int64_t count, Offsets step,
             int64_t size) {
  if (step.source == 1 && step.target == 1)
    return void(std::memcpy(to, from, count * size));
  switch (size) {
    case 1:
      return CopyStrided<1>(from, to, count, step);
    case 2:
      return CopyStrided<2>(from, to, count, step);
    case 4:
      return CopyStrided<4>(from, to, count, step);
    case 8:
      return CopyStrided<8>(from, to, count, step);
    default:
      return CopyStrided<16>(from, to, count, step);
  }
}

void SwapBytes(DataType dtype, char* first, int64_t count, int64_t step) {
  const int64_t size = ElementSize(dtype);
  const int64_t part =
      dtype == tensorflow::DT_COMPLEX64 || dtype == tensorflow::DT_COMPLEX128
          ? size / 2
          : size;
  for (int64_t i = 0; i < count; ++i) {
    char* element = first + i * step * size;
    for (char* at = element; at < element + size; at += part)
      std::reverse(at, at + part);
  }
}

void Extend(PartialSum* sum, std::string_view stored) {
  if (sum == nullptr) return;
  sum->crc = ExtendCrc(sum->crc, stored);
  sum->bytes += stored.size();
}

Status CopyNumbers(const Piece& piece, DataType dtype,
                   const std::vector<Run>& runs, const Axis& inner, char* out,
                   PartialSum* sum) {
  const int64_t size = ElementSize(dtype);
  std::vector<ByteRange> ranges;
  ranges.reserve(runs.size());
  for (const Run& run : runs)
    ranges.push_back({piece.offset + run.at.source * size,
                      static_cast<uint64_t>(
                          ((run.count - 1) * inner.step.source + 1) * size)});
  // Checksums are of the stored bytes, taken while those are in the cache.
  const auto finish = [&](size_t i, const char* stored) {
    Extend(sum, {stored, ranges[i].size});
    if (piece.big_endian)
      SwapBytes(dtype, out + runs[i].at.target * size, runs[i].count,
                inner.step.target);
    return OkStatus();
  };

  const bool contiguous = inner.step.source == 1 && inner.step.target == 1;
  if (contiguous &&
      (runs.size() == 1 || inner.count * size >= ReadBytes(*piece.file) / 4)) {
    for (size_t i = 0; i < runs.size(); ++i) {
      char* target = out + runs[i].at.target * size;
      TF_RETURN_IF_ERROR(
          piece.file->Read(ranges[i].offset, ranges[i].size, target));
      TF_RETURN_IF_ERROR(finish(i, target));
    }
    return OkStatus();
  }
  return VisitRanges(*piece.file, ranges, [&](size_t i, const char* stored) {
    CopyRun(stored, out + runs[i].at.target * size, runs[i].count, inner.step,
            size);
    return finish(i, stored);
  });
}

Status CopyStrings(const Piece& piece, const std::vector<Run>& runs,
                   Offsets step, tstring* out, PartialSum* sum) {
  std::vector<int64_t> sources, targets;
  for (const Run& run : runs) {
    const size_t first = sources.size();
    sources.resize(first + run.count), targets.resize(first + run.count);
    for (int64_t i = 0, count = run.count; i < count; ++i) {
      sources[first + i] = run.at.source + i * step.source;
      targets[first + i] = run.at.target + i * step.target;
    }
  }
  TF_ASSIGN_OR_RETURN(const std::vector<ByteRange> ranges,
                      piece.strings->Locate(piece, sources));
  if (sum != nullptr && sources[0] == 0) sum->crc = piece.strings->header_crc();
  // Short neighbours are read and checksummed as one stretch.
  const uint64_t longest = ReadBytes(*piece.file);
  std::vector<ByteRange> stretches;
  std::vector<size_t> firsts;
  for (size_t i = 0; i < ranges.size(); ++i) {
    if (i > 0 &&
        ranges[i].offset == ranges[i - 1].offset + ranges[i - 1].size &&
        stretches.back().size + ranges[i].size <= longest) {
      stretches.back().size += ranges[i].size;
    } else {
      stretches.push_back(ranges[i]);
      firsts.push_back(i);
    }
  }
  firsts.push_back(ranges.size());
  return VisitRanges(*piece.file, stretches, [&](size_t n, const char* stored) {
    Extend(sum, {stored, stretches[n].size});
    for (size_t i = firsts[n]; i < firsts[n + 1]; stored += ranges[i++].size)
      AssignText(out[targets[i]], {stored, ranges[i].size});
    return OkStatus();
  });
}

Status CopyVariants(const Piece& piece, const Pattern& pattern, tstring* out) {
  TF_ASSIGN_OR_RETURN(const std::vector<tstring> elements, ReadVariants(piece));
  const Offsets step = pattern.inner().step;
  for (const Run& run : pattern.Runs(0, pattern.size())) {
    for (int64_t i = 0; i < run.count; ++i)
      out[run.at.target + i * step.target] =
          elements[run.at.source + i * step.source];
  }
  return OkStatus();
}

Status CopyStored(DataType dtype, const Piece& piece, int64_t piece_number,
                  absl::Span<const Offsets> origins,
                  absl::Span<const Axis> axes, void* out,
                  const Workers& workers, std::vector<PartialSum>* sums) {
  constexpr int64_t kMaxRunsInTask = 4096;
  const int64_t size = ElementSize(dtype);
  const Pattern pattern(origins, axes, MergeBytes(*piece.file) / size);
  if (dtype == tensorflow::DT_STRING)
    TF_RETURN_IF_ERROR(
        piece.strings->Prepare(piece, /*for_checksums=*/sums != nullptr));

  const Axis& inner = pattern.inner();
  int64_t grain = ReadBytes(*piece.file) / (size * inner.step.source);
  if (grain / kMaxRunsInTask > inner.count)
    grain = inner.count * kMaxRunsInTask;
  PartialSum* task_sums = nullptr;
  if (sums != nullptr) {
    const size_t before = sums->size();
    sums->resize(before + (pattern.size() + grain - 1) / grain);
    task_sums = sums->data() + before;
  }
  return workers.ForRanges(
      pattern.size(), grain, [&](int64_t begin, int64_t end) {
        const std::vector<Run> runs = pattern.Runs(begin, end);
        PartialSum sum{piece_number, runs[0].at.source,
                       runs[0].at.source + (end - begin)};
        PartialSum* wanted = task_sums != nullptr ? &sum : nullptr;
        TF_RETURN_IF_ERROR(dtype == tensorflow::DT_STRING
                               ? CopyStrings(piece, runs, inner.step,
                                             static_cast<tstring*>(out), wanted)
                               : CopyNumbers(piece, dtype, runs, inner,
                                             static_cast<char*>(out), wanted));
        if (wanted != nullptr) task_sums[begin / grain] = sum;
        return OkStatus();
      });
}

}  // namespace

StatusOr<uint64_t> TextBytesBetween(const Piece& piece, int64_t first,
                                    int64_t last) {
  if (piece.decoder) {
    TF_ASSIGN_OR_RETURN(const auto decoded,
                        piece.decoder->Decode(/*partial=*/true, Workers()));
    return TextBytesBetween(*decoded, first, last);
  }
  TF_RETURN_IF_ERROR(piece.strings->Prepare(piece));
  TF_ASSIGN_OR_RETURN(const std::vector<ByteRange> ends,
                      piece.strings->Locate(piece, {first, last}));
  return ends[1].offset + ends[1].size - ends[0].offset;
}

Status CopyFromPiece(const Entry& entry, const Piece& piece,
                     absl::Span<const Offsets> origins,
                     absl::Span<const Axis> axes, void* out,
                     const Workers& workers, std::vector<PartialSum>* sums) {
  std::shared_ptr<const Piece> decoded;
  if (piece.decoder) {
    TF_ASSIGN_OR_RETURN(
        decoded,
        piece.decoder->Decode(/*partial=*/Pattern(origins, axes, 0).size() !=
                                  NumElements(piece.extent),
                              workers));
  }
  const Piece& stored = decoded ? *decoded : piece;
  // Variants are checked against their checksum on every read.
  if (entry.dtype == tensorflow::DT_VARIANT)
    return CopyVariants(stored, Pattern(origins, axes, 1),
                        static_cast<tstring*>(out));
  const Digest& digest = DigestOf(stored);
  if (decoded || stored.strides || !digest.WantsWholeReads()) sums = nullptr;
  const size_t earlier_sums = sums != nullptr ? sums->size() : 0;
  std::optional<Piece> uncached;
  if (origins.size() == 1 && !stored.file->remote() && IsBeyondMemory(entry))
    uncached.emplace(stored).file = Uncached(stored.file);
  const auto copy = [&] {
    if (sums != nullptr) sums->resize(earlier_sums);
    return CopyStored(
        entry.dtype, uncached ? *uncached : stored,
        &piece - entry.pieces.data(), origins, axes, out,
        uncached || stored.file->remote() ? workers.Waiting(8) : workers, sums);
  };
  if (sums != nullptr) return digest.ReadPart(workers, copy);
  const Piece* const ends = stored.strings ? stored.strings->ends() : nullptr;
  return digest.Read(workers, [&] {
    return ends != nullptr ? DigestOf(*ends).Read(workers, copy) : copy();
  });
}

}  // namespace ckpt
