#ifndef CC_TF_DATASET_READ_AHEAD_H_
#define CC_TF_DATASET_READ_AHEAD_H_

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>

#include "cc/read/scan.h"
#include "cc/tf/dataset/row_stream.h"
#include "tensorflow/core/framework/dataset.h"

namespace ckpt {

// Reads a stream's chunks in order on a thread of its own, a few megabytes
// ahead. It is only a cache: dropping it loses nothing.
class ReadAhead {
 public:
  ReadAhead(tensorflow::data::IteratorContext* ctx, const RowStream& stream,
            int64_t begin, RowStream::Pass& pass, const Workers& workers)
      : thread_(ctx->StartThread("ckpt_read_ahead", [=, &stream, &pass] {
          Run(stream, begin, pass, workers);
        })) {}

  ~ReadAhead() {
    std::lock_guard lock(mutex_);
    stopped_ = true;
    changed_.notify_all();
  }

  // The next chunk, of which there must be one, after the element that it ends
  // at.
  std::pair<int64_t, StatusOr<Chunk>> Take() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !ready_.empty(); });
    auto taken = std::move(ready_.front());
    ready_.pop_front();
    ready_bytes_ -= Weight(taken.second);
    // Waking the thread for every chunk would cost as much as reading one.
    if (ready_bytes_ <= kChunkBytes / 2) changed_.notify_all();
    return taken;
  }

 private:
  // At most 16 chunks wait, however small they are.
  static int64_t Weight(const StatusOr<Chunk>& chunk) {
    return std::max(chunk.ok() ? chunk->bytes : 0, kChunkBytes / 16);
  }

  void Run(const RowStream& stream, int64_t begin, RowStream::Pass& pass,
           const Workers& workers) {
    for (int64_t end; begin < stream.size(); begin = end) {
      end = stream.ChunkEnd(begin);
      StatusOr<Chunk> chunk = stream.Read(begin, end, pass, workers);
      std::unique_lock lock(mutex_);
      ready_bytes_ += Weight(chunk);
      ready_.emplace_back(end, std::move(chunk));
      changed_.notify_all();
      changed_.wait(lock,
                    [&] { return stopped_ || ready_bytes_ < kChunkBytes; });
      if (stopped_) return;
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::pair<int64_t, StatusOr<Chunk>>> ready_;
  int64_t ready_bytes_ = 0;
  bool stopped_ = false;
  // Last, so that it is joined before the rest is destroyed.
  const std::unique_ptr<tsl::Thread> thread_;
};

}  // namespace ckpt

#endif  // CC_TF_DATASET_READ_AHEAD_H_
