// A quantized row is its codes, then a float32 scale and a float32 offset. A
// value is offset + code * scale. Of two 4-bit codes, the first is in the low
// bits.
#ifndef CC_READ_QUANTIZED_H_
#define CC_READ_QUANTIZED_H_

#include "cc/read/tensor_stream.h"

namespace ckpt {

inline int64_t QuantizedRowBytes(int bits, int64_t width) {
  return (width * bits + 7) / 8 + 2 * sizeof(float);
}

// False for a row that holds NaN or Inf. `bits` is 8 or 4.
bool EncodeRow(int bits, const float* values, int64_t width, char* row);
void DecodeRow(int bits, const char* row, int64_t width, float* values);

// The uint8 rows of a stream of float32. The error of a bad row has its number.
TensorStream Quantize(int bits, TensorStream floats, const Workers& workers);

// These two are ReadSelection and RowSource::Gather for an entry with `codes`.
Status ReadQuantized(const Entry& entry, const Selection& selection, void* out,
                     const Workers& workers, std::vector<PartialSum>* sums);
Status GatherQuantized(const Entry& entry, absl::Span<const int64_t> ids,
                       void* out, const Workers& workers);

}  // namespace ckpt

#endif  // CC_READ_QUANTIZED_H_
