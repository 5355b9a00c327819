#include "cc/table/column.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

#include "absl/numeric/bits.h"

namespace ckpt {
namespace {

// A bit for each of 64 bytes.
uint64_t LineFeedsIn(const char* bytes) {
  uint64_t feeds = 0;
#if defined(__SSE2__)
  for (int at = 0; at < 64; at += 16) {
    const __m128i found = _mm_cmpeq_epi8(
        _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes + at)),
        _mm_set1_epi8('\n'));
    feeds |= static_cast<uint64_t>(_mm_movemask_epi8(found)) << at;
  }
#else
  for (int at = 0; at < 64; ++at) feeds |= uint64_t{bytes[at] == '\n'} << at;
#endif
  return feeds;
}

}  // namespace

Status Column::Append(const void* elements, int64_t count) {
  if (count == 0) return OkStatus();
  if (!holds_strings())
    return Add({static_cast<const char*>(elements), count * number_size_});
  const absl::Span<const tstring> strings(static_cast<const tstring*>(elements),
                                          count);
  uint64_t end = bytes_.size(), bytes = 0;
  for (const tstring& text : strings) bytes += text.size();
  if (WouldWrap(bytes)) {
    for (const tstring& text : strings) TF_RETURN_IF_ERROR(Add(text));
    return OkStatus();
  }
  const int64_t before = size();
  TF_RETURN_IF_ERROR(bytes_.Grow(bytes));
  TF_RETURN_IF_ERROR(ends_.Grow(count * sizeof(uint32_t)));
  char* const to = bytes_.data();
  uint32_t* ends = ends_.data<uint32_t>() + before;
  for (const std::string_view text : strings) {
    std::memcpy(to + end, text.data(), text.size());
    *ends++ = end += text.size();
  }
  return OkStatus();
}

// Lines of unequal length would defeat the branch predictor in both memchr and
// memcpy. So this finds the feeds of 64 bytes at once, and copies a fixed size.
Status Column::AddLines(std::string_view& text) {
  constexpr size_t kBlock = 64;
  if (text.size() < 2 * kBlock || text.size() > 1 << 20) return OkStatus();
  TF_RETURN_IF_ERROR(bytes_.Grow(text.size() + kBlock));
  TF_RETURN_IF_ERROR(ends_.Grow(text.size() / 2 * sizeof(uint32_t)));
  const char* const from = text.data();
  char* const to = bytes_.data();
  uint32_t *const ends = ends_.data<uint32_t>(), lines = 0, start = 0,
                  written = 0;
  for (size_t block = 0; block + 2 * kBlock <= text.size(); block += kBlock) {
    for (uint64_t feeds = LineFeedsIn(from + block); feeds != 0;
         feeds &= feeds - 1) {
      const uint32_t feed = block + absl::countr_zero(feeds);
      const uint32_t length =
          feed - start - (feed > start && from[feed - 1] == '\r');
      if (length == 0) {
        block = text.size();
        break;
      }
      std::memcpy(to + written, from + start, kBlock);
      if (length > kBlock) std::memcpy(to + written, from + start, length);
      ends[lines++] = written += length;
      start = feed + 1;
    }
  }
  bytes_.Shrink(written);
  ends_.Shrink(lines * sizeof(uint32_t));
  text.remove_prefix(start);
  return OkStatus();
}

Status Column::Append(const Column& other) {
  const int64_t count = other.size(), before = size();
  if (!holds_strings() || count == 0) return Append(other.bytes_.data(), count);
  const uint64_t base = bytes_.size();
  if (WouldWrap(other.bytes_.size())) {
    for (int64_t i = 0; i < count; ++i) TF_RETURN_IF_ERROR(Add(other[i]));
    return OkStatus();
  }
  TF_RETURN_IF_ERROR(bytes_.Grow(other.bytes_.size()));
  TF_RETURN_IF_ERROR(ends_.Grow(other.ends_.size()));
  std::memcpy(bytes_.data() + base, other.bytes_.data(), other.bytes_.size());
  uint32_t* to = ends_.data<uint32_t>() + before;
  const uint32_t* from = other.ends_.data<uint32_t>();
  for (int64_t i = 0; i < count; ++i) to[i] = base + from[i];
  return OkStatus();
}

void ColumnView::CopyTo(int64_t first, int64_t count, void* out) const {
  if (holds_strings()) {
    for (int64_t i = 0; i < count; ++i)
      AssignText(static_cast<tstring*>(out)[i], (*this)[first + i]);
  } else if (count > 0) {
    std::memcpy(out, bytes.data() + first * number_size, count * number_size);
  }
}

Status ColumnView::Scan(int64_t first, int64_t count, const Workers& workers,
                        ChunkVisitor visit) const {
  std::vector<tstring> views;
  return Workers().ForRanges(count, 1 << 16, [&](int64_t begin, int64_t end) {
    TF_RETURN_IF_ERROR(workers.CheckStop());
    if (!holds_strings())
      return visit((*this)[first + begin].data(), end - begin);
    views.resize(end - begin);
    for (int64_t i = begin; i < end; ++i)
      views[i - begin].assign_as_view((*this)[first + i]);
    return visit(views.data(), views.size());
  });
}

absl::flat_hash_set<std::string_view> SetOf(const Column& column) {
  absl::flat_hash_set<std::string_view> elements;
  for (int64_t i = 0; i < column.size(); ++i) elements.insert(column[i]);
  return elements;
}

void Column::GiveBack(int64_t count) const {
  if (!holds_strings()) return bytes_.GiveBack(count * number_size_);
  bytes_.GiveBack(view().StringEnd(count - 1));
  // The last of their ends is where the next string starts.
  ends_.GiveBack(std::max<int64_t>(count - 1, 0) * sizeof(uint32_t));
}

void Column::Truncate(int64_t size) {
  bytes_.Shrink(holds_strings() ? view().StringEnd(size - 1)
                                : size * number_size_);
  if (!holds_strings()) return;
  ends_.Shrink(size * sizeof(uint32_t));
  wraps_.resize(bytes_.size() >> 32);
}

}  // namespace ckpt
