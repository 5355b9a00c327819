#include "cc/tf/dataset/chunk_splits.h"

#include <mutex>

#include "cc/base/permutation.h"
#include "cc/tf/common/kernel.h"

namespace ckpt {
namespace {

namespace data = tensorflow::data;

class ChunkSplits : public data::SplitProvider {
 public:
  ChunkSplits(const RowStream& stream, uint64_t key)
      : size_(stream.size()), step_(stream.split_elements()), key_(key) {}

  Status GetNext(Tensor* split, bool* ended) override {
    std::lock_guard lock(mutex_);
    *ended = next_ >= size_;
    if (*ended) return OkStatus();
    const int64_t begin = std::exchange(next_, std::min(next_ + step_, size_));
    *split = VectorTensor<int64_t>(std::vector{key_, begin, next_});
    return OkStatus();
  }

  Status Reset() override {
    std::lock_guard lock(mutex_);
    key_ = Permutation::NextKey(key_);
    next_ = 0;
    return OkStatus();
  }

  Status Save(std::function<std::string(std::string)> name,
              data::IteratorStateWriter* writer) override {
    std::lock_guard lock(mutex_);
    TF_RETURN_IF_ERROR(writer->WriteScalar(name("split_key"), key_));
    return writer->WriteScalar(name("split_next"), next_);
  }

  Status Restore(std::function<std::string(std::string)> name,
                 data::IteratorStateReader* reader) override {
    std::lock_guard lock(mutex_);
    TF_RETURN_IF_ERROR(reader->ReadScalar(name("split_key"), &key_));
    return reader->ReadScalar(name("split_next"), &next_);
  }

  int64_t Cardinality() const override {
    return size_ == 0 ? 0 : (size_ - 1) / step_ + 1;
  }

 private:
  const int64_t size_;
  const int64_t step_;
  std::mutex mutex_;
  int64_t key_;
  int64_t next_ = 0;
};

}  // namespace

std::unique_ptr<data::SplitProvider> MakeChunkSplits(const RowStream& stream,
                                                     uint64_t key) {
  return std::make_unique<ChunkSplits>(stream, key);
}

}  // namespace ckpt
