#ifndef CC_EMBEDDING_SIMD_CODE_KERNELS_H_
#define CC_EMBEDDING_SIMD_CODE_KERNELS_H_

#include <cstdint>

#include "cc/embedding/simd/vector_kernels.h"

namespace ckpt {

// What the four codes stand for. These fit a standard normal value best.
inline constexpr float kCodeLevels[] = {-1.510, -0.4528, 0.4528, 1.510};

// A block of a search index holds 32 rows. First come 16 bytes for each pair of
// dimensions, with four bits for each row. Each field's 32 numbers follow.
struct BlockLayout {
  static constexpr int kRows = 32;
  // The last is a uint32, and the others are float32. A place that holds no row
  // has a scale of NaN.
  enum Field { kScale, kAlong, kError, kRow };

  // The byte among those 16 that has this place's bits, and where they start.
  static constexpr int ByteOf(int place) {
    return place % 8 * 2 + place / 8 % 2;
  }
  static constexpr int ShiftOf(int place) { return place / 16 * 4; }

  constexpr int64_t code_bytes() const { return 8 * width; }
  constexpr int64_t At(Field field, int place) const {
    return code_bytes() + 4 * (field * kRows + place);
  }
  constexpr int64_t bytes() const { return At(kRow, kRows); }

  // A multiple of 8, as every width here is.
  int64_t width;
};

// One query against the blocks of one partition. A row's estimate is
// offset + along * kAlong + kScale * (the query times its codes' levels), and
// its upper bound is slack * kError more.
struct BlockScan {
  BlockLayout layout;
  // From make_table.
  const uint8_t* table;
  float step;
  float offset, along, slack;
};

// The inner loops of a search index for one instruction set. No pointer needs
// any alignment.
struct CodeKernels {
  float (*dot)(const float* left, const float* right, int64_t width);
  // The query times each of `count` rows of bfloat16.
  void (*dot_rows)(const float* query, int64_t width, const char* rows,
                   int64_t count, float* products);

  // Writes what each value of four bits adds to the product with this query, as
  // 8 * width bytes. Returns how much a byte's unit is.
  float (*make_table)(const float* query, int64_t width, uint8_t* table);
  // Writes the block's 32 estimates, and returns a bit for each row whose upper
  // bound is above the floor. It prefetches a block at `ahead`.
  uint32_t (*scan_block)(const BlockScan&, const char* block, const char* ahead,
                         float floor, float* estimates);
};

// Those of the same instruction set.
const CodeKernels& CodeKernelsLike(const VectorKernels& kernels);

}  // namespace ckpt

#endif  // CC_EMBEDDING_SIMD_CODE_KERNELS_H_
