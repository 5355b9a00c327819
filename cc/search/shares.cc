#include "cc/search/shares.h"

#include "absl/algorithm/container.h"
#include "absl/numeric/int128.h"
#include "cc/search/top_k.h"

namespace ckpt {
namespace {

// A message holds at most 2 GB.
constexpr int64_t kMostBytesInAnswer = 1 << 30;

template <typename T>
std::vector<T> NumbersOf(std::string_view bytes) {
  std::vector<T> numbers(bytes.size() / sizeof(T));
  bytes.copy(reinterpret_cast<char*>(numbers.data()),
             numbers.size() * sizeof(T));
  return numbers;
}

template <typename T>
StatusOr<ShareResults> SearchShareAs(const RowSource& matrix, Search search,
                                     const ShareSearch& request,
                                     const Workers& workers) {
  const auto queries = NumbersOf<T>(request.queries),
             bias = NumbersOf<T>(request.bias);
  if (!bias.empty()) search.bias = bias.data(), search.bias_size = bias.size();
  Dims shape = matrix.row_shape();
  shape.insert(shape.begin(),
               queries.size() / std::max<int64_t>(matrix.width(), 1));
  TF_RETURN_IF_ERROR(search.Prepare(matrix, shape).status());
  if (search.k > kMostBytesInAnswer / 16 / std::max<int64_t>(search.queries, 1))
    return PastLimit("the results of this search would not fit in a message");
  std::vector<T> scores(search.queries * search.k);
  std::vector<int64_t> rows(scores.size());
  TF_RETURN_IF_ERROR(TopK(matrix, search, queries.data(), scores.data(),
                          rows.data(), workers));
  return ShareResults{{scores.begin(), scores.end()}, std::move(rows)};
}

}  // namespace

StatusOr<ShareResults> SearchShare(const RowSource& matrix, int64_t begin,
                                   int64_t end, const ShareSearch& request,
                                   const Workers& workers) {
  Search search{0, request.k, request.metric};
  search.recall = request.recall, search.pads = true;
  RowSubset& subset =
      search.subset.emplace(RowSubset::Range(matrix.rows(), begin, end));
  if (request.allowed) subset.Allow(*request.allowed);
  if (!request.splits.empty())
    TF_RETURN_IF_ERROR(subset.Exclude(request.excluded, request.splits));
  const auto run = request.dtype == tensorflow::DT_FLOAT
                       ? SearchShareAs<float>
                       : SearchShareAs<double>;
  return run(matrix, std::move(search), request, workers);
}

Shares::Shares(const Entry& matrix, int count, Link link)
    : width_(RowElements(matrix)),
      row_bytes_(width_ * ElementSize(matrix.dtype)),
      starts_{0} {
  for (int number = 0; number < count; ++number) {
    starts_.push_back(static_cast<int64_t>(absl::int128(matrix.shape[0]) *
                                           (number + 1) / count));
    links_.push_back(link(number, starts_[number], starts_[number + 1]));
  }
}

Status Shares::Open(const Workers& workers) const {
  return OnEach(workers, [&](int64_t share) { return links_[share]->Open(); });
}

Status Shares::Gather(absl::Span<const int64_t> ids, void* out,
                      const Workers& workers) const {
  // Each share's ids, and their places in `out`.
  std::vector<std::vector<int64_t>> wanted(links_.size()), places(wanted);
  for (size_t place = 0; place < ids.size(); ++place) {
    if (!IsRow(ids[place], starts_.back())) continue;
    const int share =
        absl::c_upper_bound(starts_, ids[place]) - starts_.begin() - 1;
    wanted[share].push_back(ids[place]), places[share].push_back(place);
  }
  return OnEach(workers, [&](int64_t share) {
    return Workers().ForRanges(
        wanted[share].size(), kMostBytesInAnswer / row_bytes_,
        [&](int64_t begin, int64_t end) {
          return links_[share]->Gather(
              absl::MakeConstSpan(wanted[share]).subspan(begin, end - begin),
              [&](const char* rows) {
                for (int64_t i = begin; i < end; ++i, rows += row_bytes_)
                  std::memcpy(
                      static_cast<char*>(out) + places[share][i] * row_bytes_,
                      rows, row_bytes_);
              });
        });
  });
}

template <typename T>
Status Shares::Offer(const Search& search, const RowSubset& subset,
                     const Overlay& overlay, const T* queries, const T* bias,
                     Leaders<T>& leaders, const Workers& workers) const {
  ShareSearch common{search.k,
                     search.metric,
                     search.recall,
                     tensorflow::DataTypeToEnum<T>::value,
                     {reinterpret_cast<const char*>(queries),
                      search.queries * width_ * sizeof(T)}};
  for (const int64_t row : subset.excluded())
    common.excluded.push_back(
        IsRow(row, overlay.kept) ? RowAmongKept(overlay.removed, row) : -1);
  common.splits = subset.splits();
  const bool takes_all = subset.size() == subset.rows() &&
                         overlay.kept == starts_.back() &&
                         overlay.changed.empty();

  return OnEach(workers, [&](int64_t share) -> Status {
    const int64_t begin = starts_[share], end = starts_[share + 1];
    ShareSearch request = common;
    if (!takes_all) request.allowed.emplace();
    // At most so many rows before the share are gone.
    const int64_t first = std::max<int64_t>(begin - overlay.removed.size(), 0);
    for (int64_t row = takes_all ? end : subset.Next(first);
         row < std::min(end, overlay.kept); row = subset.Next(row + 1)) {
      const int64_t stored = RowAmongKept(overlay.removed, row);
      if (IsRow(stored - begin, end - begin) && overlay.RowOf(stored) == row)
        request.allowed->push_back(stored);
    }
    for (int64_t stored = begin; bias != nullptr && stored < end; ++stored) {
      const int64_t row = overlay.RowOf(stored);
      const T number = row < 0 ? 0 : bias[row];
      request.bias.append(reinterpret_cast<const char*>(&number), sizeof(T));
    }
    TF_ASSIGN_OR_RETURN(const ShareResults found,
                        links_[share]->Search(request));
    const double sign = search.metric == Metric::kL2 ? -1 : 1;
    std::vector<Hit> hits(search.k);
    for (int64_t query = 0; query < search.queries; ++query) {
      for (int32_t i = 0; i < search.k; ++i)
        hits[i] = {i, 0, sign * found.scores[query * search.k + i]};
      T floor;
      leaders.Offer(
          hits,
          [&](int64_t i) {
            const int64_t stored = found.rows[query * search.k + i];
            return stored < 0 ? -1 : overlay.RowOf(stored);
          },
          query, &floor);
    }
    return OkStatus();
  });
}

template Status Shares::Offer(const Search&, const RowSubset&, const Overlay&,
                              const float*, const float*, Leaders<float>&,
                              const Workers&) const;
template Status Shares::Offer(const Search&, const RowSubset&, const Overlay&,
                              const double*, const double*, Leaders<double>&,
                              const Workers&) const;

}  // namespace ckpt
