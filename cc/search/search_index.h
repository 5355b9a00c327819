// A search index: partitions of a packed table's rows, with a short code for
// each. docs/packed.md describes the layout.
#ifndef CC_SEARCH_SEARCH_INDEX_H_
#define CC_SEARCH_SEARCH_INDEX_H_

#include "cc/embedding/simd/code_kernels.h"
#include "cc/search/calibration.h"
#include "cc/search/index_space.h"
#include "cc/table/mapped_parts.h"

namespace ckpt {

enum IndexPart {
  kIndexHeader,
  kIndexOrigin,
  kIndexCentres,
  // For each partition: its centre's square, and its weight in their order.
  kIndexWeights,
  kIndexEnds,
  kIndexBlocks,
  // The rows that have no place in its space, in ascending order.
  kIndexIrregular,
  kIndexCalibration,
  kIndexParts
};

// Users store this, as one int64 vector: the version, and then these in order.
struct IndexHeader {
  static constexpr int64_t kVersion = 1, kWidest = 4096;

  std::vector<int64_t> Numbers() const;
  BlockLayout layout() const { return {IndexSpace::PaddedWidth(width)}; }
  // The name, type and shape of a part.
  Entry Describe(IndexPart part) const;

  Metric metric;
  uint64_t seed;
  int64_t rows, width, partitions, blocks, irregular;
};

// Immutable and thread-safe. What could be damaged is checked where it is used.
class SearchIndex {
 public:
  // That of a packed table's values, or null. It lives as long as they do.
  static StatusOr<const SearchIndex*> Of(const Entry& values,
                                         const Workers& workers);

  // `parts` have the bytes of each. Without a `storage`, they are in memory.
  SearchIndex(const IndexHeader& header, std::vector<std::string_view> parts,
              std::string source = "",
              std::shared_ptr<const MappedParts> storage = nullptr);

  const IndexHeader& header() const { return header_; }
  const IndexSpace& space() const { return space_; }
  const Calibration& calibration() const { return calibration_; }
  Status Damaged() const;

  // Runs `read`, perhaps more than once. The rest belongs inside it.
  Status Read(const Workers& workers, absl::FunctionRef<Status()> read) const {
    return storage_ ? storage_->Read(workers, read) : read();
  }

  const char* centres() const { return parts_[kIndexCentres].data(); }
  float SquareOf(int64_t partition) const {
    return Load<float>(parts_[kIndexWeights].data() + 8 * partition);
  }
  float WeightOf(int64_t partition) const {
    return Load<float>(parts_[kIndexWeights].data() + 8 * partition + 4);
  }
  StatusOr<std::string_view> BlocksOf(int64_t partition) const;
  // Starts loading those into the page cache.
  void WillNeed(std::string_view blocks) const;
  StatusOr<std::vector<int64_t>> IrregularRows() const;

 private:
  const IndexHeader header_;
  const std::vector<std::string_view> parts_;
  const std::string source_;
  const std::shared_ptr<const MappedParts> storage_;
  const IndexSpace space_;
  const Calibration calibration_;
};

}  // namespace ckpt

#endif  // CC_SEARCH_SEARCH_INDEX_H_
