#include "cc/read/quantized.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "cc/read/stored_rows.h"
#include "tsl/platform/denormal.h"

namespace ckpt {
namespace {

// Rounded down, so that the highest code cannot pass the highest value, unless
// it is so small that this would matter.
float StepBetween(double low, double high, int levels) {
  const double exact = (high - low) / levels;
  const float step = exact;
  if (exact < FLT_MIN) return step < exact ? std::nextafter(step, 1.0f) : step;
  return step > exact ? std::nextafter(step, 0.0f) : step;
}

}  // namespace

bool EncodeRow(int bits, const float* values, int64_t width, char* row) {
  float low = width > 0 ? values[0] : 0, high = low;
  bool finite = true;
  for (int64_t i = 0; i < width; ++i) {
    low = std::min(low, values[i]);
    high = std::max(high, values[i]);
    finite &= std::abs(values[i]) <= FLT_MAX;
  }
  if (!finite) return false;
  const int levels = (1 << bits) - 1;
  const float numbers[] = {StepBetween(low, high, levels), low};
  const double inverse = numbers[0] > 0 ? 1.0 / numbers[0] : 0;
  const auto code = [&](int64_t i) {
    return std::min(static_cast<int>((double{values[i]} - low) * inverse + 0.5),
                    levels);
  };
  for (int64_t i = 0; i < width; i += 8 / bits)
    *row++ = bits == 8 || i + 1 == width ? code(i) : code(i) | code(i + 1) << 4;
  std::memcpy(row, numbers, sizeof numbers);
  return true;
}

void DecodeRow(int bits, const char* row, int64_t width, float* values) {
  float numbers[2];
  std::memcpy(numbers, row + QuantizedRowBytes(bits, width) - sizeof numbers,
              sizeof numbers);
  // In double the product is exact and cannot overflow, as in a fused
  // multiply-add.
  const double scale = numbers[0], offset = numbers[1];
  const auto* codes = reinterpret_cast<const uint8_t*>(row);
  if (scale == 0) {
    std::fill_n(values, width, numbers[1]);
  } else if (bits == 8) {
    for (int64_t i = 0; i < width; ++i) values[i] = codes[i] * scale + offset;
  } else {
    float levels[16];
    for (int code = 0; code < 16; ++code) levels[code] = code * scale + offset;
    for (int64_t i = 0; i < width; ++i)
      values[i] = levels[codes[i / 2] >> (i % 2 * 4) & 15];
  }
}

TensorStream Quantize(int bits, TensorStream floats, const Workers& workers) {
  const int64_t width =
                    NumElements(absl::MakeConstSpan(floats.shape).subspan(1)),
                bytes = QuantizedRowBytes(bits, width);
  const auto scan = [=](ChunkVisitor visit) {
    // A chunk may end inside a row.
    std::vector<float> pending;
    std::string codes;
    int64_t done = 0;
    return floats.scan([&](const void* elements, int64_t count) {
      pending.insert(pending.end(), static_cast<const float*>(elements),
                     static_cast<const float*>(elements) + count);
      const int64_t rows = pending.size() / width;
      codes.resize(rows * bytes);
      TF_RETURN_IF_ERROR(workers.ForRanges(
          rows, (64 << 10) / width, [&](int64_t begin, int64_t end) {
            const tsl::port::ScopedDontFlushDenormal keep_subnormals;
            for (int64_t row = begin; row < end; ++row) {
              if (!EncodeRow(bits, &pending[row * width], width,
                             &codes[row * bytes]))
                return InvalidArgument(
                    "row ", done + row,
                    " holds NaN or Inf, so it cannot be quantized");
            }
            return OkStatus();
          }));
      pending.erase(pending.begin(), pending.begin() + rows * width);
      done += rows;
      return visit(codes.data(), codes.size());
    });
  };
  return {floats.name, tensorflow::DT_UINT8, {floats.shape[0], bytes}, scan};
}

Status GatherQuantized(const Entry& entry, absl::Span<const int64_t> ids,
                       void* out, const Workers& workers) {
  const StoredRows codes(*entry.codes);
  const int64_t width = RowElements(entry), bytes = codes.row_bytes(),
                grain = (256 << 10) / (4 * width + 64);
  const auto decode = [&](size_t i, const char* row) {
    DecodeRow(entry.quantized_bits, row, width,
              static_cast<float*>(out) + i * width);
  };
  if (const std::optional<RowMap> map = codes.Map(ids.size())) {
    TF_RETURN_IF_ERROR(workers.ForShrinkingRanges(
        ids.size(), grain, [&](int64_t begin, int64_t end) {
          const tsl::port::ScopedDontFlushDenormal keep_subnormals;
          map->Visit(
              ids.subspan(begin, end - begin),
              [&](size_t i, const char* row) { decode(begin + i, row); });
          return OkStatus();
        }));
    if (map->Unchanged()) return OkStatus();
  }
  std::string rows(ids.size() * bytes, '\0');
  TF_RETURN_IF_ERROR(codes.Gather(ids, rows.data(), workers));
  return workers.ForRanges(ids.size(), grain, [&](int64_t begin, int64_t end) {
    const tsl::port::ScopedDontFlushDenormal keep_subnormals;
    for (int64_t i = begin; i < end; ++i) {
      if (IsRow(ids[i], codes.rows())) decode(i, &rows[i * bytes]);
    }
    return OkStatus();
  });
}

Status ReadQuantized(const Entry& entry, const Selection& selection, void* out,
                     const Workers& workers, std::vector<PartialSum>* sums) {
  const int64_t width = RowElements(entry), bytes = RowElements(*entry.codes);
  // Where in a row each selected element lies.
  std::vector<int64_t> places = {0};
  for (size_t axis = 1; axis < selection.size(); ++axis) {
    std::vector<int64_t> inner;
    for (const int64_t place : places) {
      for (int64_t i = 0; i < selection[axis].count; ++i)
        inner.push_back(place * entry.shape[axis] + selection[axis].start +
                        i * selection[axis].step);
    }
    places = std::move(inner);
  }
  const int64_t taken = places.size();
  const bool whole =
      taken == width && std::is_sorted(places.begin(), places.end());
  std::string codes;
  const Range rows = selection[0];
  return Workers().ForRanges(
      rows.count, kChunkBytes / bytes,
      [&](int64_t first, int64_t last) -> Status {
        TF_RETURN_IF_ERROR(workers.CheckStop());
        codes.resize((last - first) * bytes);
        const Selection stored = {
            {rows.start + first * rows.step, rows.step, last - first},
            {0, 1, bytes}};
        TF_RETURN_IF_ERROR(ReadSelection(*entry.codes, stored, codes.data(),
                                         workers, whole ? sums : nullptr));
        return workers.ForRanges(
            last - first, (64 << 10) / width, [&](int64_t begin, int64_t end) {
              const tsl::port::ScopedDontFlushDenormal keep_subnormals;
              std::vector<float> row(whole ? 0 : width);
              for (int64_t i = begin; i < end; ++i) {
                float* target = static_cast<float*>(out) + (first + i) * taken;
                DecodeRow(entry.quantized_bits, &codes[i * bytes], width,
                          whole ? target : row.data());
                for (int64_t j = 0; !whole && j < taken; ++j)
                  target[j] = row[places[j]];
              }
              return OkStatus();
            });
      });
}

}  // namespace ckpt
