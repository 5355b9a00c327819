#ifndef CC_SEARCH_SCORER_H_
#define CC_SEARCH_SCORER_H_

#include "cc/embedding/coded_rows.h"
#include "cc/embedding/simd/screen.h"
#include "cc/search/leaders.h"

namespace ckpt {

// Whether reading the rows is likely to wait for a disk or a network.
inline bool IsFar(const RowSource& rows) {
  const Entry* entry = rows.stored();
  // The first source of derived rows is their base.
  while (entry != nullptr && entry->derived) {
    const auto sources = entry->derived->sources();
    entry = sources.empty() ? nullptr : sources[0];
  }
  return entry != nullptr && (IsRemote(*entry) || IsBeyondMemory(*entry));
}

// A search under way.
template <typename T>
struct Contest {
  const Search& search;
  const RowSubset& subset;
  const T* queries;
  // Null, or one for each row.
  const T* bias;
  const VectorKernels& kernels;
  Leaders<T> leaders{search, subset};
};

// Scores rows exactly, for some of a contest's queries, and offers them to its
// leaders. Thread-safe.
template <typename T>
class Scorer {
 public:
  // It is about to score some `expected` of the `rows`.
  Scorer(Contest<T>& contest, const RowSource& rows, int64_t expected,
         int64_t first_query, int64_t query_count);
  // For all the queries.
  Scorer(Contest<T>& contest, const RowSource& rows, int64_t expected)
      : Scorer(contest, rows, expected, 0, contest.search.queries) {}

  // One pass over these rows. It comes before any other offer, since it clears
  // the leaders if the file changes meanwhile.
  Status ScoreAll(int64_t first, int64_t last, RowAt row_at,
                  const Workers& workers) const;
  // Reads only these rows.
  Status ScoreListed(absl::Span<const int64_t> rows,
                     const Workers& workers) const;

 private:
  // What one thread needs for a step, which is a few rows.
  struct Step;

  void Score(const char* bytes, int64_t count, RowAt row_at) const;
  void StartScreening(const char* rows, int count, Step& step) const;
  // The same hits as score_ gives, from the rows that the screen keeps.
  int ScoreKept(Scoring<T> job, int64_t query, Step& step) const;
  void Decode(const char* bytes, int count, T* out) const;

  Contest<T>& contest_;
  const RowSource& source_;
  const CodedRows rows_;
  const Metric metric_;
  const int64_t width_, first_query_, query_count_;
  std::vector<T> queries_;
  int (*score_)(const Scoring<T>&, Hit*);
  std::optional<Screen> screen_;
};

}  // namespace ckpt

#endif  // CC_SEARCH_SCORER_H_
