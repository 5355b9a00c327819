#ifndef CC_SEARCH_COSTS_H_
#define CC_SEARCH_COSTS_H_

#include "cc/search/scorer.h"
#include "cc/search/search_index.h"

namespace ckpt {

// About how many nanoseconds each way of searching takes for one query of a
// call. Only their ratios matter, and only where they are far from 1.
class Costs {
 public:
  // `rows` are those that are read, in the form in which they are stored.
  Costs(const RowSource& rows, int64_t queries)
      : far_(IsFar(rows)),
        width_(rows.width()),
        bytes_(CodedRows(rows, false).bytes().row_bytes()),
        queries_(queries) {}

  // Of a pass over so many rows.
  double OfPass(double rows) const {
    return rows * (bytes_ * (far_ ? 1 : 0.09) / queries_ + width_ * 0.025);
  }
  // Of reading so many scattered rows, which all the queries share.
  double OfListed(double rows) const {
    return rows * (Scattered() / queries_ + width_ * 0.04);
  }

  // Of going through an index, where the query may have this share of its rows.
  double OfIndex(const IndexHeader& index, const Calibration::Plan& plan,
                 double share) const {
    const double codes = std::min<double>(plan.codes_scanned / std::sqrt(share),
                                          index.blocks * BlockLayout::kRows);
    return 20'000 + index.partitions * width_ * 0.06 +
           codes * index.layout().bytes() / BlockLayout::kRows * 0.11 +
           // Rows that the filter bars still pass the floor.
           std::min(codes, 500 / share) * 10 + plan.rows_read * Scattered();
  }

 private:
  double Scattered() const { return (far_ ? 10'000 : 40) + bytes_ * 0.2; }

  const bool far_;
  const double width_, bytes_, queries_;
};

}  // namespace ckpt

#endif  // CC_SEARCH_COSTS_H_
