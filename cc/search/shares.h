// A matrix whose rows other machines serve. Each has a share, which is an equal
// range of the rows.
#ifndef CC_SEARCH_SHARES_H_
#define CC_SEARCH_SHARES_H_

#include "cc/read/overlay.h"
#include "cc/search/leaders.h"

namespace ckpt {

// One share's part of a search. It names rows by their number in the matrix.
struct ShareSearch {
  int64_t k;
  Metric metric;
  float recall;
  // Of the queries, the bias and the scores: float32 or float64.
  DataType dtype;
  std::string_view queries;
  // Empty, or a number for each row of the share.
  std::string bias;
  std::optional<std::vector<int64_t>> allowed;
  // As for RowSubset::Exclude, or both empty.
  std::vector<int64_t> excluded, splits;
};

// As top_k gives them, with -1 where there are too few rows.
struct ShareResults {
  std::vector<double> scores;
  std::vector<int64_t> rows;
};

// What a server does for that request.
StatusOr<ShareResults> SearchShare(const RowSource& matrix, int64_t begin,
                                   int64_t end, const ShareSearch& request,
                                   const Workers& workers);

// The way to one share's server. Each call is one round trip, and an error
// names the server. Thread-safe.
class ShareLink {
 public:
  virtual ~ShareLink() = default;

  // Has the server open and check the matrix, unless it has.
  virtual Status Open() const = 0;
  // Visits the bytes of these rows of the share.
  virtual Status Gather(
      absl::Span<const int64_t> ids,
      absl::FunctionRef<void(const char* rows)> visit) const = 0;
  virtual StatusOr<ShareResults> Search(const ShareSearch& request) const = 0;
};

// Asks all its servers at once, and joins their answers. Thread-safe.
class Shares : public RowsElsewhere {
 public:
  using Link = absl::FunctionRef<std::unique_ptr<ShareLink>(
      int number, int64_t begin, int64_t end)>;
  Shares(const Entry& matrix, int count, Link link);

  Status Open(const Workers& workers) const override;
  Status Gather(absl::Span<const int64_t> ids, void* out,
                const Workers& workers) const override;

  // Offers the best of the rows that lie unchanged and unscaled on this matrix.
  template <typename T>
  Status Offer(const Search& search, const RowSubset& subset,
               const Overlay& overlay, const T* queries, const T* bias,
               Leaders<T>& leaders, const Workers& workers) const;

 private:
  Status OnEach(const Workers& workers,
                absl::FunctionRef<Status(int64_t)> task) const {
    return workers.Waiting(links_.size()).ForEach(links_.size(), task);
  }

  const int64_t width_, row_bytes_;
  // Each share's first row, and then the number of rows.
  std::vector<int64_t> starts_;
  std::vector<std::unique_ptr<ShareLink>> links_;
};

}  // namespace ckpt

#endif  // CC_SEARCH_SHARES_H_
