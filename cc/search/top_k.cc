#include "cc/search/top_k.h"

#include "cc/read/stored_rows.h"
#include "cc/search/costs.h"
#include "cc/search/probe.h"
#include "cc/search/shares.h"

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

// Scores the rows that are not the base's any more, and those that are
// `listed`.
template <typename T>
Status ScoreOverlaid(Contest<T>& contest, const RowSource& rows,
                     const Overlay& overlay, std::vector<int64_t> listed,
                     const Workers& workers) {
  for (const int64_t row : overlay.changed) {
    if (contest.subset.Allows(row)) listed.push_back(row);
  }
  return ScoreAllowed(contest, rows, std::move(listed), overlay.kept, workers);
}

template <typename T>
Status SearchAll(Contest<T>& contest, const RowSource& rows,
                 const Overlay* overlay, const Workers& workers) {
  const int64_t begin = contest.subset.begin(), end = contest.subset.end();
  if (overlay == nullptr || overlay->base == rows.stored() ||
      overlay->scale != 1 ||
      static_cast<int64_t>(overlay->changed.size()) > overlay->kept / 2)
    return Scorer<T>(contest, rows, rows.rows())
        .ScoreAll(begin, end, [](int64_t row) { return row; }, workers);
  // The base is read in place, which merged rows cannot be.
  const StoredRows base(*overlay->base);
  const auto in_base = [&](int64_t row) {
    return std::min(RowAmongKept(overlay->removed, row), base.rows());
  };
  TF_RETURN_IF_ERROR(Scorer<T>(contest, base, base.rows())
                         .ScoreAll(
                             in_base(begin), in_base(end),
                             [&](int64_t row) { return overlay->RowOf(row); },
                             workers));
  return ScoreOverlaid(contest, rows, *overlay, {}, workers);
}

bool IsElsewhere(const RowSource& rows) {
  return rows.stored() != nullptr && rows.stored()->elsewhere;
}

template <typename T>
Status SearchElsewhere(Contest<T>& contest, const RowSource& rows,
                       const Overlay& overlay, const Workers& workers) {
  // Rows that training has decayed are no longer those of the servers.
  if (overlay.scale != 1) return ScoreAllowed(contest, rows, {}, 0, workers);
  TF_RETURN_IF_ERROR(dynamic_cast<const Shares&>(*overlay.base->elsewhere)
                         .Offer(contest.search, contest.subset, overlay,
                                contest.queries, contest.bias, contest.leaders,
                                workers));
  return ScoreOverlaid(contest, rows, overlay, {}, workers);
}

// A search through the index of the base that the rows lie on.
template <typename T>
struct IndexedSearch {
  Status Run(const Workers& workers) const {
    TF_RETURN_IF_ERROR(CheckFirstUse(*overlay.base, workers));
    std::vector<int64_t> irregular;
    TF_RETURN_IF_ERROR(index.Read(workers, [&]() -> Status {
      contest.leaders.Clear();
      TF_ASSIGN_OR_RETURN(irregular, index.IrregularRows());
      return workers.CheckingAtEnd([&](const Workers& workers) {
        return workers.ForShrinkingRanges(
            contest.search.queries, 2, [&](int64_t begin, int64_t end) {
              Probe probe(index, CodeKernelsLike(contest.kernels));
              for (int64_t query = begin; query < end; ++query)
                TF_RETURN_IF_ERROR(Answer(probe, query, workers.Waiting(1)));
              return OkStatus();
            });
      });
    }));
    std::vector<int64_t> listed;
    for (const int64_t indexed : irregular) {
      if (const int64_t row = overlay.RowOf(indexed); row >= 0)
        listed.push_back(row);
    }
    return ScoreOverlaid(contest, rows, overlay, std::move(listed), workers);
  }

  Status Answer(Probe& probe, int64_t query, const Workers& workers) const {
    const T* const given = contest.queries + query * rows.width();
    probe.Start(std::vector<float>(given, given + rows.width()).data(),
                contest.search.k, overlay.scale);
    do {
      TF_RETURN_IF_ERROR(probe.Advance(effort, [&](int64_t indexed) {
        const int64_t row = overlay.RowOf(indexed);
        return row >= 0 && contest.subset.Has(query, row) ? row : -1;
      }));
    } while (probe.Widen());
    const Scorer<T> scorer(contest, rows, contest.search.k, query, 1);
    return probe.Rescore(
        effort, [&](absl::Span<const int64_t> listed) -> StatusOr<double> {
          TF_RETURN_IF_ERROR(scorer.ScoreListed(listed, workers));
          return contest.leaders.Floor(query);
        });
  }

  Contest<T>& contest;
  const RowSource& rows;
  const Overlay& overlay;
  const SearchIndex& index;
  float effort;
};

// Null unless an index reaches the recall, and sooner than a search of this
// cost.
template <typename T>
StatusOr<std::optional<IndexedSearch<T>>> PlanWithIndex(
    Contest<T>& contest, const RowSource& rows, const Overlay* overlay,
    double exact_cost, const Workers& workers) {
  const Search& search = contest.search;
  if (search.recall >= 1 || contest.bias != nullptr || overlay == nullptr ||
      !(overlay->scale > 1e-6 && overlay->scale < 1e6))
    return std::nullopt;
  TF_ASSIGN_OR_RETURN(const SearchIndex* index,
                      SearchIndex::Of(*overlay->base, workers));
  if (index == nullptr || index->header().metric != search.metric)
    return std::nullopt;
  const auto plan = index->calibration().For(search.k, search.recall);
  const double unchanged = overlay->kept - overlay->changed.size(),
               allowed =
                   static_cast<double>(contest.subset.size()) / rows.rows(),
               unindexed = rows.rows() - unchanged + index->header().irregular;
  const Costs costs(StoredRows(*overlay->base), search.queries);
  if (!plan || !(costs.OfIndex(index->header(), *plan,
                               allowed * unchanged / index->header().rows) +
                     costs.OfListed(allowed * unindexed) <
                 exact_cost))
    return std::nullopt;
  const T largest = kLargestRounded * overlay->scale;
  for (const T value :
       absl::MakeSpan(contest.queries, search.queries * rows.width())) {
    if (!(std::abs(value) <= largest)) return std::nullopt;
  }
  return IndexedSearch<T>{contest, rows, *overlay, *index, plan->effort};
}

template <typename T>
Status SearchCheapestWay(Contest<T>& contest, const RowSource& rows,
                         const Workers& workers) {
  const Costs costs(rows, contest.search.queries);
  const double listing = costs.OfListed(contest.subset.size()),
               passing =
                   costs.OfPass(contest.subset.end() - contest.subset.begin());
  const bool lists = listing < passing;
  // For a table in training, this takes as long as there are changed rows.
  const std::shared_ptr<const Overlay> overlay =
      lists && contest.search.recall >= 1 && !IsElsewhere(rows)
          ? nullptr
          : rows.overlay();
  if (overlay != nullptr && overlay->base->elsewhere)
    return SearchElsewhere(contest, rows, *overlay, workers);
  TF_ASSIGN_OR_RETURN(const auto indexed,
                      PlanWithIndex(contest, rows, overlay.get(),
                                    std::min(listing, passing), workers));
  if (indexed) {
    TF_RETURN_IF_ERROR(indexed->Run(workers));
    // Only an exact search may say that a query has too few rows.
    if (contest.leaders.AreFull()) return OkStatus();
    contest.leaders.Clear();
  }
  return lists ? ScoreAllowed(contest, rows, {}, 0, workers)
               : SearchAll(contest, rows, overlay.get(), workers);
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
  TF_RETURN_IF_ERROR(SearchCheapestWay(contest, rows, workers));
  contest.leaders.Write(scores, best);
  return OkStatus();
}

template Status TopK(const RowSource&, const Search&, const float*, float*,
                     int64_t*, const Workers&, const VectorKernels&);
template Status TopK(const RowSource&, const Search&, const double*, double*,
                     int64_t*, const Workers&, const VectorKernels&);

}  // namespace ckpt
