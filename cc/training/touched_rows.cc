#include "cc/training/touched_rows.h"

#include "absl/algorithm/container.h"
#include "absl/numeric/bits.h"
#include "cc/table/key_index_builder.h"
#include "tsl/platform/fingerprint.h"

namespace ckpt {

uint64_t Keys::Code(int64_t i) const {
  return dtype == tensorflow::DT_INT64 ? static_cast<const int64_t*>(data)[i]
         : dtype == tensorflow::DT_INT32
             ? static_cast<uint64_t>(static_cast<const int32_t*>(data)[i])
             : tsl::Fingerprint64(Text(i));
}

KeyList::KeyList(const Keys& all, absl::FunctionRef<bool(int64_t)> wanted)
    : elements_(all.dtype) {
  for (int64_t i = 0; i < all.size; ++i) {
    if (wanted(i)) positions_.push_back(i);
  }
  void* const out = elements_.Resize(positions_.size());
  PickKeys(all.dtype, all.data, positions_, out);
  keys_ = {all.dtype, out, static_cast<int64_t>(positions_.size())};
}

Keys KeptKeys::View(DataType dtype, Elements& buffer) const {
  if (dtype == tensorflow::DT_INT64) return {dtype, codes_.data(), size()};
  void* const out = buffer.Resize(size());
  for (int64_t i = 0; i < size(); ++i) {
    if (dtype == tensorflow::DT_STRING) {
      static_cast<tstring*>(out)[i].assign_as_view(texts_[i]);
    } else {
      static_cast<int32_t*>(out)[i] = codes_[i];
    }
  }
  return {dtype, out, size()};
}

void KeptKeys::SortDescending() {
  if (absl::c_is_sorted(codes_, std::greater<>())) return;
  if (texts_.empty()) return absl::c_sort(codes_, std::greater<>());
  std::vector<std::pair<int64_t, std::string>> pairs;
  for (int64_t i = 0; i < size(); ++i)
    pairs.emplace_back(codes_[i], std::move(texts_[i]));
  absl::c_sort(pairs, std::greater<>());
  for (int64_t i = 0; i < size(); ++i)
    std::tie(codes_[i], texts_[i]) = std::move(pairs[i]);
}

KeptKeys KeptKeys::TakeLast(int64_t count) {
  KeptKeys last;
  const auto move = [&](auto& from, auto& to) {
    const size_t stay = from.size() - std::min<size_t>(count, from.size());
    to.assign(std::make_move_iterator(from.begin() + stay),
              std::make_move_iterator(from.end()));
    from.resize(stay);
  };
  move(codes_, last.codes_), move(texts_, last.texts_);
  return last;
}

TouchedRows::TouchedRows(int64_t record_floats, MemoryLimit limit)
    : record_floats_(record_floats),
      chunk_bits_(std::max<int>(
          absl::bit_width(uint64_t((32 << 10) / (record_floats + 8))) - 1, 1)),
      seed_(ProcessSeed()),
      memory_(std::move(limit)) {}

Keys TouchedRows::KeysOf(absl::Span<const int64_t> slots, Elements& buffer,
                         DataType dtype) const {
  void* const out = buffer.Resize(slots.size());
  for (size_t i = 0; i < slots.size(); ++i) {
    const Header& found = header(slots[i]);
    if (dtype == tensorflow::DT_STRING) {
      static_cast<tstring*>(out)[i].assign_as_view(found.key());
    } else if (dtype == tensorflow::DT_INT32) {
      static_cast<int32_t*>(out)[i] = found.code;
    } else {
      static_cast<int64_t*>(out)[i] = found.code;
    }
  }
  return {dtype, out, static_cast<int64_t>(slots.size())};
}

void TouchedRows::Find(const Keys& keys, int64_t* slots) const {
  constexpr int64_t kAhead = 16;
  if (size_ == 0) return void(std::fill_n(slots, keys.size, kNoRow));
  const uint64_t mask = (uint64_t{1} << bucket_bits_) - 1;
  for (int64_t i = -kAhead; i < keys.size; ++i) {
    // Until its turn, a slot holds its key's code.
    if (i + kAhead < keys.size)
      __builtin_prefetch(
          buckets_ +
          Home(slots[i + kAhead] = keys.Code(i + kAhead), seed_, bucket_bits_));
    if (i < 0) continue;
    const uint64_t code = slots[i];
    uint64_t at = Home(code, seed_, bucket_bits_);
    while (buckets_[at].place != 0 &&
           (buckets_[at].code != code ||
            (keys.dtype == tensorflow::DT_STRING &&
             header(buckets_[at].place - 1).key() != keys.Text(i))))
      at = (at + 1) & mask;
    slots[i] = buckets_[at].place - 1;
  }
}

Status TouchedRows::Reserve(int64_t rows) {
  // The index goes first, since every look-up needs it.
  if (const int bits = absl::bit_width(uint64_t(rows) * 3 / 2 + 8);
      bits > bucket_bits_) {
    TF_RETURN_IF_ERROR(
        memory_.Replace(index_block_, sizeof(Bucket) << bits, [&](char* bytes) {
          Bucket* grown = reinterpret_cast<Bucket*>(bytes);
          for (int64_t old = 0;
               buckets_ != nullptr && old < int64_t{1} << bucket_bits_; ++old) {
            if (buckets_[old].place == 0) continue;
            uint64_t at = Home(buckets_[old].code, seed_, bits);
            while (grown[at].place != 0)
              at = (at + 1) & ((uint64_t{1} << bits) - 1);
            grown[at] = buckets_[old];
          }
          buckets_ = grown, bucket_bits_ = bits;
        }));
  }
  while (static_cast<int64_t>(chunks_.size()) << chunk_bits_ < rows) {
    TF_ASSIGN_OR_RETURN(
        char* chunk,
        memory_.Take((sizeof(Header) + record_floats_ * sizeof(float))
                     << chunk_bits_));
    chunks_.push_back(chunk);
  }
  return OkStatus();
}

StatusOr<int64_t> TouchedRows::Stage(const Keys& keys, int64_t* slots,
                                     const Workers& workers) {
  std::vector<int64_t> firsts;
  const int64_t missing = std::count(slots, slots + keys.size, kNoRow);
  if (missing == 0) return 0;
  // Positions among `firsts`, plus one.
  const int bits = absl::bit_width(uint64_t(missing) * 2);
  std::vector<int64_t> seen(size_t{1} << bits);
  std::vector<uint64_t> codes;
  std::vector<size_t> text_starts = {0};
  for (int64_t i = 0; i < keys.size; ++i) {
    if (slots[i] != kNoRow) continue;
    const uint64_t code = keys.Code(i);
    uint64_t at = Home(code, seed_, bits);
    while (seen[at] != 0 && (codes[seen[at] - 1] != code ||
                             keys.Text(firsts[seen[at] - 1]) != keys.Text(i)))
      at = (at + 1) & (seen.size() - 1);
    if (seen[at] == 0) {
      if (keys.Text(i).size() > UINT32_MAX)
        return PastLimit("a key cannot be longer than 4 GiB");
      firsts.push_back(i), codes.push_back(code);
      seen[at] = firsts.size();
      text_starts.push_back(text_starts.back() + keys.Text(i).size());
    }
    slots[i] = size_ + seen[at] - 1;
  }
  TF_RETURN_IF_ERROR(Reserve(size_ + firsts.size()));
  char* text = nullptr;
  if (text_starts.back() > 0) {
    TF_ASSIGN_OR_RETURN(text, memory_.Take(text_starts.back()));
  }
  // These writes fault the new pages in, which is most of the cost of a new
  // row. A task spans several huge pages, so that two threads seldom clear the
  // same.
  TF_RETURN_IF_ERROR(workers.Unstoppable().ForRanges(
      firsts.size(), (2 << 20) / (record_floats_ + 8),
      [&](int64_t begin, int64_t end) {
        for (int64_t n = begin; n < end; ++n) {
          const std::string_view key = keys.Text(firsts[n]);
          header(size_ + n) = {
              codes[n], text + text_starts[n], uint32_t(key.size()), 0, false,
              kNoRow};
          std::copy(key.begin(), key.end(), text + text_starts[n]);
        }
        return OkStatus();
      }));
  return firsts.size();
}

void TouchedRows::Commit(int64_t staged) {
  constexpr int64_t kAhead = 16;
  const uint64_t mask = (uint64_t{1} << bucket_bits_) - 1;
  for (const int64_t end = size_ + staged; size_ < end; ++size_) {
    if (size_ + kAhead < end)
      __builtin_prefetch(
          buckets_ + Home(header(size_ + kAhead).code, seed_, bucket_bits_), 1);
    uint64_t at = Home(header(size_).code, seed_, bucket_bits_);
    while (buckets_[at].place != 0) at = (at + 1) & mask;
    buckets_[at] = {header(size_).code, size_ + 1};
  }
}

}  // namespace ckpt
