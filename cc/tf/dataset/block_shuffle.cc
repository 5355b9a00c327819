#include "cc/tf/dataset/block_shuffle.h"

#include "cc/base/buffer.h"
#include "cc/read/slices.h"
#include "cc/read/stored_rows.h"

namespace ckpt {
namespace {

constexpr int64_t kBlockBytes = 256 << 10, kWindowBytes = 128 << 20;

char* RowIn(const Tensor& rows, const Entry& entry, int64_t row) {
  return static_cast<char*>(rows.data()) +
         row * RowElements(entry) * ElementSize(entry.dtype);
}

void CopyPlaces(const Entry& entry, const Tensor& window,
                absl::Span<const int64_t> places, char* out) {
  const int64_t width = RowElements(entry),
                bytes = width * ElementSize(entry.dtype);
  if (bytes == 0) return;
  RowMap map(window.dim_size(0), bytes);
  map.Add(0, RowIn(window, entry, 0));
  map.Visit(places, [&](size_t i, const char* row) {
    if (entry.dtype != tensorflow::DT_STRING)
      return void(std::memcpy(out + i * bytes, row, bytes));
    for (int64_t at = 0; at < width; ++at)
      AssignText(reinterpret_cast<tstring*>(out + i * bytes)[at],
                 reinterpret_cast<const tstring*>(row)[at]);
  });
}

}  // namespace

BlockOrder::BlockOrder(int64_t rows, int64_t row_bytes, uint64_t key)
    : rows_(rows),
      block_rows_(std::max<int64_t>(kBlockBytes / row_bytes, 1)),
      key_(key),
      blocks_(std::max<int64_t>(rows / block_rows_, 1), key) {
  // Windows are of about one size, since a small last one would mix badly.
  const int64_t blocks = rows / block_rows_ + 1,
                windows = (blocks - 1) /
                              std::max<int64_t>(
                                  kWindowBytes / (block_rows_ * row_bytes), 1) +
                          1;
  window_rows_ = ((blocks - 1) / windows + 1) * block_rows_;
}

int64_t BlockOrder::RowAt(int64_t place) const {
  // The last block, which is short, stays last. The random start makes it other
  // rows each epoch.
  const int64_t block = place / block_rows_;
  const uint64_t row = block < rows_ / block_rows_
                           ? blocks_(block) * block_rows_ + place % block_rows_
                           : place;
  return (row + Permutation::NextKey(~key_) % rows_) % rows_;
}

Windows::Rows Windows::Load(const BlockOrder& order, int64_t window,
                            const Workers& workers) const {
  const int64_t size = order.WindowSize(window);
  std::vector<Tensor> rows;
  for (const Entry* entry : entries_) {
    Dims shape = entry->shape;
    shape[0] = size;
    TF_ASSIGN_OR_RETURN(const Tensor tensor,
                        AllocateTensor(entry->dtype, shape));
    AdviseHugePages(tensor.data(), tensor.TotalBytes());
    rows.push_back(tensor);
    TF_RETURN_IF_ERROR(
        workers.Waiting(16).CheckingAtEnd([&](const Workers& workers) {
          return workers.ForRanges(
              size, order.block_rows(), [&](int64_t begin, int64_t end) {
                // One block runs over the end of the rows, and goes on at their
                // start.
                for (int64_t count; begin < end; begin += count) {
                  const int64_t row =
                      order.RowAt(window * order.window_rows() + begin);
                  count = std::min(end - begin, order.rows() - row);
                  TF_RETURN_IF_ERROR(ReadSelection(
                      *entry,
                      SelectRows(*entry, first_row_ + row,
                                 first_row_ + row + count),
                      RowIn(tensor, *entry, begin), workers.Waiting(1)));
                }
                return OkStatus();
              });
        }));
  }
  return rows;
}

Status Windows::Enter(const BlockOrder& order, int64_t window, int64_t limit,
                      const Workers& workers) {
  rows_.clear();
  held_.second = -1;
  const bool came = next_.valid() && coming_ == Name(order.key(), window);
  if (!came) next_ = {};
  TF_ASSIGN_OR_RETURN(rows_, came ? next_.get() : Load(order, window, workers));
  held_ = {order.key(), window};
  if ((window + 1) * order.window_rows() < limit) {
    coming_ = {order.key(), window + 1};
    next_ = std::async(std::launch::async | std::launch::deferred,
                       [=] { return Load(order, window + 1, workers); });
  }
  return OkStatus();
}

Status Windows::Read(const BlockOrder& order, int64_t first, int64_t count,
                     int64_t limit, absl::Span<Tensor> out,
                     const Workers& workers) {
  for (int64_t done = 0; done < count;) {
    const int64_t window = (first + done) / order.window_rows(),
                  start = window * order.window_rows(),
                  end = start + order.WindowSize(window);
    std::vector<int64_t> places(std::min(count - done, end - first - done));
    const Permutation mixing = order.Mixing(window);
    for (size_t i = 0; i < places.size(); ++i)
      places[i] = mixing(first + done + i - start);

    // A few rows cost less than the window that they lie in.
    bool held = held_ == Name(order.key(), window);
    if (!held && (std::min(limit, end) - first - done) * 64 >= end - start) {
      TF_RETURN_IF_ERROR(Enter(order, window, limit, workers));
      held = true;
    }
    for (size_t i = 0; !held && i < places.size(); ++i)
      places[i] = first_row_ + order.RowAt(start + places[i]);
    for (size_t i = 0; i < entries_.size(); ++i) {
      char* target = RowIn(out[i], *entries_[i], done);
      if (held) {
        CopyPlaces(*entries_[i], rows_[i], places, target);
      } else {
        TF_RETURN_IF_ERROR(
            StoredRows(*entries_[i]).Gather(places, target, workers));
      }
    }
    done += places.size();
  }
  return OkStatus();
}

}  // namespace ckpt
