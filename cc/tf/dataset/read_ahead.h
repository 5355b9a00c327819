#ifndef CC_TF_DATASET_READ_AHEAD_H_
#define CC_TF_DATASET_READ_AHEAD_H_

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>

#include "cc/tf/dataset/row_stream.h"
#include "tensorflow/core/framework/dataset.h"

namespace ckpt {

// Reads a stream's chunks in order on a thread of its own, a few megabytes
// ahead. It is only a cache: dropping it loses nothing.
class ReadAhead {
 public:
  ReadAhead(tensorflow::data::IteratorContext* ctx, const RowStream& stream,
            int64_t begin, uint64_t key, const Workers& workers)
      : depth_(std::clamp<int64_t>((4 << 20) / stream.chunk_bytes(), 1, 16)),
        thread_(ctx->StartThread("ckpt_read_ahead", [=, &stream] {
          Run(stream, begin, key, workers);
        })) {}

  ~ReadAhead() {
    std::lock_guard lock(mutex_);
    stopped_ = true;
    changed_.notify_all();
  }

  // The next chunk, of which there must be one.
  StatusOr<Chunk> Take() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !ready_.empty(); });
    StatusOr<Chunk> chunk = std::move(ready_.front());
    ready_.pop_front();
    // Waking the thread for every chunk would cost as much as reading one.
    if (ready_.size() == depth_ / 2) changed_.notify_all();
    return chunk;
  }

 private:
  void Run(const RowStream& stream, int64_t begin, uint64_t key,
           const Workers& workers) {
    for (; begin < stream.size(); begin = stream.ChunkEnd(begin)) {
      StatusOr<Chunk> chunk =
          stream.Read(begin, stream.ChunkEnd(begin), key, workers);
      std::unique_lock lock(mutex_);
      ready_.push_back(std::move(chunk));
      changed_.notify_all();
      changed_.wait(lock, [&] { return stopped_ || ready_.size() < depth_; });
      if (stopped_) return;
    }
  }

  const size_t depth_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<StatusOr<Chunk>> ready_;
  bool stopped_ = false;
  // Last, so that it is joined before the rest is destroyed.
  const std::unique_ptr<tsl::Thread> thread_;
};

}  // namespace ckpt

#endif  // CC_TF_DATASET_READ_AHEAD_H_
