#ifndef CC_SEARCH_ROW_CODER_H_
#define CC_SEARCH_ROW_CODER_H_

#include "cc/search/partitions.h"
#include "cc/search/search_index.h"

namespace ckpt {

// A row as one partition is to hold it. Its codes follow, four to a byte.
struct CodedRow {
  // In place of a partition: the row has no second one, or none at all.
  static constexpr int32_t kNone = -1, kIrregular = -2;

  static int64_t Bytes(const BlockLayout& layout) {
    return RoundUp(sizeof(CodedRow) + layout.width / 4, alignof(CodedRow));
  }
  // Writes it to a place of a block that started as zeros.
  void CopyTo(const BlockLayout& layout, char* block, int place,
              uint32_t row) const;

  int32_t partition;
  // The row's own.
  float length;
  // As in BlockScan.
  float scale, along, error;
};

// Chooses the partitions of rows, and codes what is left of each beside their
// centres. The estimate follows RaBitQ (Gao and Long, 2024), and the second
// partition SOAR (Sun and others, 2023). Thread-safe.
class RowCoder {
 public:
  // The arguments outlive it. `centres` are the partitions' as they are stored.
  RowCoder(const IndexHeader& header, const IndexSpace& space,
           const Partitions& partitions, const std::vector<float>& centres);

  // In how many partitions a row lies.
  int copies() const { return copies_; }
  float SquareOf(int64_t partition) const { return squares_[partition]; }

  // Writes copies() CodedRows for each of the rows.
  Status Code(const float* rows, int64_t count, char* out) const;

 private:
  const float* centre(int64_t partition) const {
    return &centres_[partition * width_];
  }
  // The one whose error is least alike to that of the first of the `nearest`.
  int64_t SecondPartition(const float* vector, const int64_t* nearest,
                          float* residual) const;
  // `work` has room for two vectors.
  void CodeIn(int64_t partition, const float* vector, float length, float* work,
              char* out) const;

  const IndexHeader& header_;
  const IndexSpace& space_;
  const Partitions& partitions_;
  const std::vector<float>& centres_;
  const CodeKernels& kernels_ = CodeKernelsLike(SupportedKernels()[0]);
  const int64_t width_;
  const int copies_;
  std::vector<float> squares_;
};

}  // namespace ckpt

#endif  // CC_SEARCH_ROW_CODER_H_
