// What has changed in a MutableRows since a mark.
#include <cfloat>

#include "absl/base/casts.h"
#include "cc/training/mutable_rows.h"

namespace ckpt {
namespace {

// A mark is the epoch that it ended, and then so many numbers for each column:
// its lineage, its decay and its scale.
constexpr size_t kMarkedNumbers = 3;

bool IsFiniteRow(const float* row, int64_t width) {
  int bad = 0;
  for (int64_t i = 0; i < width; ++i) bad |= !(std::abs(row[i]) <= FLT_MAX);
  return !bad;
}

}  // namespace

Status MutableRows::WithNews(absl::Span<const int> ids, const Mark& since,
                             const Workers& workers,
                             absl::FunctionRef<Status(const News&)> use) {
  if (ids.empty()) return InvalidArgument("news need a column");
  TF_RETURN_IF_ERROR(PartFromParentProcess());
  const std::lock_guard change(change_mutex_);
  TF_RETURN_IF_ERROR(Settle(workers));
  News news{state_.columns,
            {epoch_},
            since.size() == 1 + kMarkedNumbers * ids.size() &&
                since[0] >= removals_known_after_ && since[0] < epoch_};
  for (const int id : ids) {
    TF_ASSIGN_OR_RETURN(const VectorColumn* column, state_.columns->Find(id));
    const size_t at = news.mark.size();
    news.mark.insert(news.mark.end(),
                     {column->lineage, absl::bit_cast<int64_t>(column->decay),
                      absl::bit_cast<int32_t>(column->scale)});
    if (!(news.continues = news.continues && since[at] == column->lineage))
      continue;
    news.factors.push_back(
        std::exp(column->decay - absl::bit_cast<double>(since[at + 1])));
    news.earlier_scales.push_back(
        absl::bit_cast<float>(static_cast<int32_t>(since[at + 2])));
  }
  const VectorColumn& first = state_.columns->by_id.at(ids[0]);
  const uint32_t bits = state_.BitsOf(ids);
  const int64_t known = news.continues ? since[0] : -1;
  state_.rows->WillWrite();
  for (int64_t slot = 0; slot < state_.rows->size(); ++slot) {
    TouchedRows::Header& header = state_.rows->header(slot);
    if (header.removed || (header.changed & bits) == 0) continue;
    if (!header.is_published) header.is_published = true;
    if (header.epoch <= known) continue;
    if (first.place >= 0 &&
        !IsFiniteRow(state_.vector(slot, first.place), first.width))
      return InvalidArgument("the row of ",
                             options_.key_dtype == tensorflow::DT_STRING
                                 ? Quote(header.key())
                                 : absl::StrCat(int64_t(header.code)),
                             " is not finite");
    news.written.Add(header.code, header.key(), options_.key_dtype);
  }
  Elements buffer(options_.key_dtype);
  for (const auto& [epoch, kept] : removals_.all()) {
    if (!news.continues || epoch <= known) continue;
    const Keys keys = kept.View(options_.key_dtype, buffer);
    for (int64_t i = 0; i < keys.size; ++i) news.removed.Add(keys, i);
  }
  news.sightings = sightings_.Numbers();
  ++epoch_;
  TF_RETURN_IF_ERROR(use(news));
  return state_.rows->CheckIntact();
}

}  // namespace ckpt
