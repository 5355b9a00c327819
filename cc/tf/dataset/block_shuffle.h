#ifndef CC_TF_DATASET_BLOCK_SHUFFLE_H_
#define CC_TF_DATASET_BLOCK_SHUFFLE_H_

#include <future>
#include <vector>

#include "cc/base/permutation.h"
#include "cc/catalog/entry.h"
#include "cc/tf/common/kernel.h"

namespace ckpt {

// The order of shuffle="blocks". Rows are cut into blocks from a random row on,
// and the blocks are permuted. The result is cut into windows, and the rows of
// each are permuted. Saved iterators resume it, so it must never change.
class BlockOrder {
 public:
  BlockOrder(int64_t rows, int64_t row_bytes, uint64_t key);

  int64_t rows() const { return rows_; }
  int64_t block_rows() const { return block_rows_; }
  int64_t window_rows() const { return window_rows_; }
  uint64_t key() const { return key_; }

  int64_t WindowSize(int64_t window) const {
    return std::min(window_rows_, rows_ - window * window_rows_);
  }
  // From a position of the stream, counted within its window, to a place there.
  Permutation Mixing(int64_t window) const {
    return Permutation(WindowSize(window), Permutation::NextKey(key_ + window));
  }
  // The row at a place of the permuted blocks.
  int64_t RowAt(int64_t place) const;

 private:
  int64_t rows_;
  int64_t block_rows_;
  int64_t window_rows_;
  uint64_t key_;
  Permutation blocks_;
};

// The window that one iterator is in, and the next while that is read. It is
// only a cache. Not thread-safe.
class Windows {
 public:
  // The order's row 0 is `first_row` of the tensors.
  Windows(std::vector<const Entry*> entries, int64_t first_row)
      : entries_(std::move(entries)), first_row_(first_row) {}

  // Copies the rows of `count` positions from `first` on into `out`, which has
  // a tensor for each entry. The caller will go on up to position `limit`.
  Status Read(const BlockOrder& order, int64_t first, int64_t count,
              int64_t limit, absl::Span<Tensor> out, const Workers& workers);

 private:
  using Name =
      std::pair<uint64_t, int64_t>;  // An order's key, and a window's number.
  using Rows = StatusOr<std::vector<Tensor>>;

  Rows Load(const BlockOrder& order, int64_t window,
            const Workers& workers) const;
  Status Enter(const BlockOrder& order, int64_t window, int64_t limit,
               const Workers& workers);

  const std::vector<const Entry*> entries_;
  const int64_t first_row_;
  Name held_{0, -1};
  Name coming_{0, -1};
  std::vector<Tensor> rows_;
  // Last, so that it is awaited before the rest is destroyed.
  std::future<Rows> next_;
};

}  // namespace ckpt

#endif  // CC_TF_DATASET_BLOCK_SHUFFLE_H_
