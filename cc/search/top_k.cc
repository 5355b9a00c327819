#include "cc/search/top_k.h"

#include "cc/read/stored_rows.h"
#include "cc/search/costs.h"

namespace ckpt {
namespace {

template <typename T>
Status ScoreListed(Contest<T>& contest, const RowSource& rows,
                   absl::Span<const int64_t> listed, const Workers& workers) {
  if (listed.empty()) return OkStatus();
  return Scorer<T>(contest, rows, listed.size()).ScoreListed(listed, workers);
}

// Adds the allowed rows from `first` on to those that are `listed`, and scores
// them all, in bounded memory.
template <typename T>
Status ScoreAllowed(Contest<T>& contest, const RowSource& rows,
                    std::vector<int64_t> listed, int64_t first,
                    const Workers& workers) {
  for (int64_t row = contest.subset.Next(first); row < rows.rows();
       row = contest.subset.Next(row + 1)) {
    listed.push_back(row);
    if (listed.size() < 1 << 20) continue;
    TF_RETURN_IF_ERROR(ScoreListed(contest, rows, listed, workers));
    listed.clear();
  }
  return ScoreListed(contest, rows, listed, workers);
}

// Those that are not the base's any more.
template <typename T>
Status ScoreOverlaid(Contest<T>& contest, const RowSource& rows,
                     const Overlay& overlay, const Workers& workers) {
  std::vector<int64_t> changed;
  for (const int64_t row : overlay.changed) {
    if (contest.subset.Allows(row)) changed.push_back(row);
  }
  return ScoreAllowed(contest, rows, std::move(changed), overlay.kept, workers);
}

template <typename T>
Status SearchExactly(Contest<T>& contest, const RowSource& rows,
                     const Workers& workers) {
  const Costs costs(rows, contest.search.queries);
  if (contest.subset.size() < rows.rows() / 2 &&
      costs.OfListed(contest.subset.size()) < costs.OfPass(rows.rows()))
    return ScoreAllowed(contest, rows, {}, 0, workers);
  const std::shared_ptr<const Overlay> overlay = rows.overlay();
  if (!overlay || overlay->base == rows.stored() || overlay->scale != 1 ||
      static_cast<int64_t>(overlay->changed.size()) > overlay->kept / 2)
    return Scorer<T>(contest, rows, rows.rows())
        .ScoreAll([](int64_t row) { return row; }, workers);
  // The base is read in place, which merged rows cannot be.
  const StoredRows base(*overlay->base);
  TF_RETURN_IF_ERROR(
      Scorer<T>(contest, base, base.rows())
          .ScoreAll([&](int64_t row) { return overlay->RowOf(row); }, workers));
  return ScoreOverlaid(contest, rows, *overlay, workers);
}

}  // namespace

template <typename T>
Status TopK(const RowSource& rows, const Search& search, const T* queries,
            T* scores, int64_t* best, const Workers& workers,
            const VectorKernels& kernels) {
  const RowSubset all(rows.rows());
  Contest<T> contest{search, search.subset ? *search.subset : all, queries,
                     nullptr, kernels};
  std::vector<T> spread;
  if (search.bias_size >= 0) {
    TF_ASSIGN_OR_RETURN(contest.bias,
                        contest.subset.template OneForEachRow<T>(
                            {static_cast<const T*>(search.bias),
                             static_cast<size_t>(search.bias_size)},
                            "`bias`", spread));
  }
  if (search.k == 0 || search.queries == 0) return OkStatus();
  TF_RETURN_IF_ERROR(SearchExactly(contest, rows, workers));
  contest.leaders.Write(scores, best);
  return OkStatus();
}

template Status TopK(const RowSource&, const Search&, const float*, float*,
                     int64_t*, const Workers&, const VectorKernels&);
template Status TopK(const RowSource&, const Search&, const double*, double*,
                     int64_t*, const Workers&, const VectorKernels&);

}  // namespace ckpt
