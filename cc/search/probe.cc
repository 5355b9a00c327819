#include "cc/search/probe.h"

#include "absl/algorithm/container.h"
#include "absl/numeric/bits.h"

namespace ckpt {
namespace {

// How many standard errors an estimate may be too low by.
float ErrorsAt(float effort) { return 1.2f + 0.3f * std::log(effort); }

size_t UsualWindow(int64_t k) { return std::max<int64_t>(64, 2 * k); }

constexpr size_t kPartitionsInFlight = 24;
constexpr int64_t kBytesAhead = 4096;

}  // namespace

Probe::Probe(const SearchIndex& index, const CodeKernels& kernels)
    : index_(index),
      kernels_(kernels),
      layout_(index.header().layout()),
      is_distance_(index.header().metric == Metric::kL2),
      query_(layout_.width),
      table_(layout_.code_bytes()),
      products_(index.header().partitions) {
  candidates_.reserve(1024), seen_.reserve(1024);
}

void Probe::Start(const float* query, int64_t k, float scale) {
  const IndexHeader& header = index_.header();
  const double length = LengthOf(query, header.width);
  index_.space().Place(query, is_distance_ ? 1.0 / scale : Reciprocal(length),
                       query_.data());
  unit_ = is_distance_                    ? double{scale} * scale
          : header.metric == Metric::kDot ? scale / Reciprocal(length)
                                          : 1;
  query_square_ = kernels_.dot(query_.data(), query_.data(), layout_.width);
  step_ = kernels_.make_table(query_.data(), layout_.width, table_.data());
  kernels_.dot_rows(query_.data(), layout_.width, index_.centres(),
                    header.partitions, products_.data());
  unranked_.Reset(header.partitions, [&](int32_t number) {
    const float promise = is_distance_
                              ? 2 * products_[number] - index_.SquareOf(number)
                              : products_[number] * index_.WeightOf(number);
    return std::isnan(promise) ? -INFINITY : promise;
  });

  k_ = std::min(k, header.rows);
  order_.clear(), requested_ = 0;
  detector_.emplace();
  Rewind(UsualWindow(k_));
}

void Probe::Rewind(size_t window_size) {
  window_size_ = window_size;
  next_ = scanned_ = position_sum_ = 0;
  floor_ = -INFINITY;
  window_.clear(), candidates_.clear(), barred_.clear();
  seen_.erase(seen_.begin(), seen_.end());
}

bool Probe::Widen() {
  if (barred_.empty() || window_.size() < window_size_) return false;
  // The depth of fewer rows would vary too much.
  const size_t wanted = std::max<int64_t>(k_, 10), usual = UsualWindow(k_);
  auto ranked = window_;
  absl::c_nth_element(ranked, ranked.end() - wanted);
  const auto depth_at = [&](size_t allowed, float estimate) -> double {
    return allowed + absl::c_count_if(
                         barred_, [&](float each) { return each > estimate; });
  };
  const double reached = depth_at(window_size_, floor_),
               needed = depth_at(wanted, ranked.end()[-wanted].first) * usual /
                        wanted,
               size =
                   std::min<double>(window_size_ + needed - reached, 8 * usual);
  if (needed < 1.3 * reached || size < 1.3 * window_size_) return false;
  Rewind(size);
  return true;
}

Status Probe::RankUpTo(size_t count) {
  while (order_.size() < count && !unranked_.empty()) {
    const int32_t number = unranked_.winner();
    unranked_.RemoveWinner();
    TF_ASSIGN_OR_RETURN(const std::string_view blocks, index_.BlocksOf(number));
    order_.push_back({number, blocks});
  }
  return OkStatus();
}

Status Probe::LoadAheadIfCold() {
  if (requested_ == 0 && !detector_->TurnedCold(2 * next_)) return OkStatus();
  TF_RETURN_IF_ERROR(RankUpTo(next_ + kPartitionsInFlight));
  for (requested_ = std::max(requested_, next_); requested_ < order_.size();)
    index_.WillNeed(order_[requested_++].blocks);
  return OkStatus();
}

float Probe::Raised(float effort) const {
  return effort * std::pow(1.f * window_size_ / UsualWindow(k_), 0.38f);
}

Status Probe::Advance(float effort, RowAt row_at) {
  effort = Raised(effort);
  const float errors = ErrorsAt(effort);
  while (window_.size() < window_size_ ||
         scanned_ < double{effort} * position_sum_ / window_size_) {
    TF_RETURN_IF_ERROR(RankUpTo(next_ + 2));
    if (next_ == order_.size()) break;
    TF_RETURN_IF_ERROR(LoadAheadIfCold());
    const Partition& partition = order_[next_++];
    TF_RETURN_IF_ERROR(Scan(partition,
                            order_[std::min(next_, order_.size() - 1)].blocks,
                            errors, row_at));
    // Partitions that overlap could take without end.
    if (scanned_ > index_.header().blocks * BlockLayout::kRows)
      return index_.Damaged();
  }
  return OkStatus();
}

Status Probe::Scan(const Partition& partition, std::string_view next,
                   float errors, RowAt row_at) {
  // Codes stand only for the part of the query that is off the centre.
  const float product = products_[partition.number],
              square = index_.SquareOf(partition.number),
              along = is_distance_ ? 1
                      : square > 0 ? product / square
                                   : 0,
              off = std::max(
                  query_square_ - along * (2 * product - along * square), 0.f),
              // The table's rounding errs as a longer query would.
      reach = std::sqrt(off + 0.4f * layout_.width * step_ * step_);
  const BlockScan scan{layout_, table_.data(), step_, is_distance_ ? -off : 0,
                       along,   errors * reach};
  const int64_t bytes = layout_.bytes(), size = partition.blocks.size(),
                lead = RoundUp(kBytesAhead, bytes);
  scanned_ += size / bytes * BlockLayout::kRows;
  float estimates[BlockLayout::kRows];
  for (int64_t at = 0; at < size; at += bytes) {
    const char* const block = partition.blocks.data() + at;
    const char* const ahead =
        at + lead < size ? block + lead : next.data() + (at + lead - size);
    for (uint32_t reached =
             kernels_.scan_block(scan, block, ahead, floor_, estimates);
         reached != 0; reached &= reached - 1) {
      const int place = absl::countr_zero(reached);
      const auto indexed =
          Load<uint32_t>(block + layout_.At(BlockLayout::kRow, place));
      if (indexed >= index_.header().rows) return index_.Damaged();
      const int64_t row = row_at(indexed);
      if (row < 0) barred_.push_back(estimates[place]);
      if (row < 0 || !seen_.insert(indexed).second) continue;
      Admit(
          {estimates[place],
           reach * Load<float>(block + layout_.At(BlockLayout::kError, place)),
           row},
          scanned_);
    }
  }
  return OkStatus();
}

void Probe::Admit(const Candidate& candidate, int64_t position) {
  candidates_.push_back(candidate);
  if (!(candidate.estimate > floor_)) return;
  position_sum_ += position;
  if (window_.size() < window_size_) {
    window_.emplace_back(candidate.estimate, position);
    if (window_.size() < window_size_) return;
    weakest_.Reset(window_size_, [&](size_t i) { return -window_[i].first; });
  } else {
    auto& weakest = window_[weakest_.winner()];
    position_sum_ -= weakest.second;
    weakest = {candidate.estimate, position};
    weakest_.ReplaceWinner(-candidate.estimate);
  }
  floor_ = window_[weakest_.winner()].first;
}

Status Probe::Rescore(
    float effort,
    absl::FunctionRef<StatusOr<double>(absl::Span<const int64_t>)> score) {
  const auto rest = candidates_.begin() +
                    std::min<int64_t>(k_ + k_ / 2 + 1, candidates_.size());
  std::nth_element(candidates_.begin(), rest, candidates_.end(),
                   [](const Candidate& a, const Candidate& b) {
                     return a.estimate > b.estimate;
                   });
  listed_.clear();
  for (auto each = candidates_.begin(); each < rest; ++each)
    listed_.push_back(each->row);
  TF_ASSIGN_OR_RETURN(const double bar, score(listed_));
  listed_.clear();
  const float errors = ErrorsAt(Raised(effort));
  for (auto each = rest; each < candidates_.end(); ++each) {
    if ((each->estimate + errors * each->error) * unit_ > bar)
      listed_.push_back(each->row);
  }
  return score(listed_).status();
}

}  // namespace ckpt
