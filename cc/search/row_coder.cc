#include "cc/search/row_coder.h"

#include "tsl/platform/denormal.h"

namespace ckpt {
namespace {

// From this width on, two copies of a row take under a fifth of its floats.
constexpr int64_t kWidthForTwoCopies = 128;
// The second partition is one of so many nearest.
constexpr int kShortlist = 8;

}  // namespace

void CodedRow::CopyTo(const BlockLayout& layout, char* block, int place,
                      uint32_t row) const {
  const auto* const codes = reinterpret_cast<const uint8_t*>(this + 1);
  char* const bits = block + BlockLayout::ByteOf(place);
  const int shift = BlockLayout::ShiftOf(place);
  for (int64_t at = 0; at < layout.width / 4; ++at) {
    bits[32 * at] |= (codes[at] & 15) << shift;
    bits[32 * at + 16] |= (codes[at] >> 4) << shift;
  }
  std::memcpy(block + layout.At(BlockLayout::kScale, place), &scale, 4);
  std::memcpy(block + layout.At(BlockLayout::kAlong, place), &along, 4);
  std::memcpy(block + layout.At(BlockLayout::kError, place), &error, 4);
  std::memcpy(block + layout.At(BlockLayout::kRow, place), &row, 4);
}

RowCoder::RowCoder(const IndexHeader& header, const IndexSpace& space,
                   const Partitions& partitions,
                   const std::vector<float>& centres)
    : header_(header),
      space_(space),
      partitions_(partitions),
      centres_(centres),
      width_(space.width()),
      copies_(1 + (header.width >= kWidthForTwoCopies)) {
  for (int64_t number = 0; number < partitions.size(); ++number)
    squares_.push_back(kernels_.dot(centre(number), centre(number), width_));
}

Status RowCoder::Code(const float* rows, int64_t count, char* out) const {
  // The same on every thread, so that the file is too.
  const tsl::port::ScopedFlushDenormal flush_subnormals;
  const int64_t given = header_.width,
                bytes = CodedRow::Bytes(header_.layout());
  const int shortlist = copies_ == 1 ? 1 : kShortlist;
  std::vector<float> placed(count * width_), lengths(count), work(2 * width_);
  for (int64_t i = 0; i < count; ++i, rows += given) {
    lengths[i] =
        IndexSpace::IsRegular(rows, given) ? LengthOf(rows, given) : NAN;
    if (std::isnan(lengths[i])) continue;
    space_.Place(rows,
                 header_.metric == Metric::kL2 ? 1 : Reciprocal(lengths[i]),
                 &placed[i * width_]);
  }
  std::vector<int64_t> nearest(count * shortlist);
  TF_RETURN_IF_ERROR(
      partitions_.Nearest(placed.data(), count, shortlist, nearest.data()));
  for (int64_t i = 0; i < count; ++i) {
    const float* const vector = &placed[i * width_];
    const int64_t* const near = &nearest[i * shortlist];
    for (int copy = 0; copy < copies_; ++copy, out += bytes) {
      const int64_t partition =
          std::isnan(lengths[i])
              ? (copy == 0 ? CodedRow::kIrregular : CodedRow::kNone)
          : copy == 0 ? near[0]
                      : SecondPartition(vector, near, work.data());
      new (out) CodedRow{static_cast<int32_t>(partition)};
      if (partition >= 0)
        CodeIn(partition, vector,
               header_.metric == Metric::kDot ? lengths[i] : 1, work.data(),
               out);
    }
  }
  return OkStatus();
}

int64_t RowCoder::SecondPartition(const float* vector, const int64_t* nearest,
                                  float* residual) const {
  for (int64_t at = 0; at < width_; ++at)
    residual[at] = vector[at] - centre(nearest[0])[at];
  const double square = kernels_.dot(residual, residual, width_),
               own = kernels_.dot(vector, residual, width_);
  double least = INFINITY;
  int64_t second = CodedRow::kNone;
  for (int i = 1; square > 0 && i < kShortlist && nearest[i] >= 0; ++i) {
    const float* const other = centre(nearest[i]);
    const double alike = own - kernels_.dot(other, residual, width_),
                 loss = squares_[nearest[i]] -
                        2 * kernels_.dot(vector, other, width_) +
                        alike * alike / square;
    if (loss < least) least = loss, second = nearest[i];
  }
  return second;
}

void RowCoder::CodeIn(int64_t partition, const float* vector, float length,
                      float* work, char* out) const {
  const bool is_distance = header_.metric == Metric::kL2;
  const float* const middle = centre(partition);
  float *const residual = work, *const levels = work + width_;
  // For a product, the part along the centre is kept exactly.
  const float product = kernels_.dot(vector, middle, width_),
              share = is_distance               ? 1
                      : squares_[partition] > 0 ? product / squares_[partition]
                                                : 0;
  for (int64_t at = 0; at < width_; ++at)
    residual[at] = vector[at] - share * middle[at];
  const float square = kernels_.dot(residual, residual, width_),
              edge = (kCodeLevels[2] + kCodeLevels[3]) / 2 *
                     std::sqrt(square / width_);
  auto* const codes = reinterpret_cast<uint8_t*>(out + sizeof(CodedRow));
  for (int64_t first = 0; first < width_; first += 4) {
    int byte = 0;
    for (int i = 0; i < 4; ++i) {
      const float value = residual[first + i];
      const int code = (value > -edge) + (value > 0) + (value > edge);
      levels[first + i] = kCodeLevels[code], byte |= code << (2 * i);
    }
    codes[first / 4] = byte;
  }
  const float fit = kernels_.dot(residual, levels, width_),
              scale = fit > 0 ? square / fit : 0,
              missed =
                  scale * scale * kernels_.dot(levels, levels, width_) - square,
              error = std::sqrt(std::max(missed, 0.f) / (width_ - 1)),
              crossed = scale * kernels_.dot(middle, levels, width_),
              factor = is_distance ? 2 : length;
  new (out) CodedRow{static_cast<int32_t>(partition), length, factor * scale,
                     factor * ((is_distance ? -square / 2 : product) - crossed),
                     factor * error};
}

}  // namespace ckpt
