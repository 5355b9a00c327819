#include "cc/tf/dataset/row_stream.h"

#include "absl/algorithm/container.h"
#include "absl/numeric/int128.h"
#include "cc/base/permutation.h"
#include "cc/io/ranges.h"
#include "cc/read/scan.h"
#include "cc/read/slices.h"
#include "cc/read/stored_rows.h"

namespace ckpt {

StatusOr<RowStream> RowStream::Create(CheckpointPtr checkpoint,
                                      absl::Span<const tstring> names,
                                      const StreamOptions& options) {
  if (names.empty())
    return InvalidArgument("a dataset needs at least one tensor");
  if (options.batch_size < 0)
    return InvalidArgument("batch_size must be positive, not ",
                           options.batch_size);
  if (options.shard_index < 0 || options.shard_index >= options.num_shards) {
    return InvalidArgument("shard_index must lie in [0, num_shards); found ",
                           options.shard_index, " with num_shards ",
                           options.num_shards);
  }
  RowStream stream;
  int64_t row_bytes = sizeof(int64_t), read_bytes = 256 << 10;
  for (const tstring& name : names) {
    TF_ASSIGN_OR_RETURN(const Entry* entry, checkpoint->Find(name));
    TF_RETURN_IF_ERROR(CheckHasRows(*entry));
    stream.entries_.push_back(entry);
    if (const Entry& first = *stream.entries_[0];
        entry->shape[0] != first.shape[0]) {
      return InvalidArgument(Describe(*entry), " has ", entry->shape[0],
                             " rows, but ", Quote(first.name), " has ",
                             first.shape[0],
                             "; the first dimensions must be equal");
    }
    if (entry->shape[0] > 0)
      row_bytes += ApproximateBytes(*entry) / entry->shape[0];
    if (entry->pieces.empty()) continue;
    if (const FilePtr& file = entry->pieces[0].file)
      read_bytes = std::max(read_bytes, ReadBytes(*file));
    // The kernel does not read ahead of such a pass, so each chunk must fill
    // the disk's queue.
    if (!options.shuffle && IsBeyondMemory(*entry)) read_bytes = 16 << 20;
  }

  const int64_t total = stream.entries_[0]->shape[0],
                batch = std::max<int64_t>(options.batch_size, 1);
  const auto boundary = [&](int64_t shard) {
    return static_cast<int64_t>(absl::int128(total) * shard /
                                options.num_shards);
  };
  stream.checkpoint_ = std::move(checkpoint);
  stream.options_ = options;
  stream.row_bytes_ = row_bytes;
  stream.first_row_ = boundary(options.shard_index);
  stream.rows_ = boundary(options.shard_index + 1) - stream.first_row_;
  // Dropping goes by the smallest shard, so that workers stay in step.
  stream.size_ = options.drop_remainder
                     ? total / options.num_shards / batch
                     : stream.rows_ / batch + (stream.rows_ % batch != 0);
  const int64_t element_bytes =
      row_bytes * std::clamp<int64_t>(stream.rows_, 1, batch);
  // Chunks are also what tf.data service hands out, so small data needs many.
  stream.chunk_elements_ = std::max<int64_t>(
      std::min(read_bytes / element_bytes, stream.size_ / 64), 1);
  return stream;
}

bool RowStream::Fits(const Entry& entry,
                     const tensorflow::PartialTensorShape& shape) const {
  if (shape.unknown_rank()) return true;
  const bool batched = options_.batch_size > 0;
  const auto row = absl::MakeConstSpan(entry.shape).subspan(1);
  if (static_cast<size_t>(shape.dims()) != row.size() + batched) return false;
  if (batched && shape.dim_size(0) != -1 &&
      !(options_.drop_remainder && shape.dim_size(0) == options_.batch_size))
    return false;
  for (size_t axis = 0; axis < row.size(); ++axis) {
    if (const int64_t dim = shape.dim_size(axis + batched);
        dim != -1 && dim != row[axis])
      return false;
  }
  return true;
}

int64_t RowStream::split_elements() const {
  if (!options_.blocks) return chunk_elements_;
  const int64_t window = BlockOrder(rows_, row_bytes_, 0).window_rows() /
                         std::max<int64_t>(options_.batch_size, 1);
  return std::max(chunk_elements_, std::min(window, size_ / 64));
}

int64_t RowStream::RowOf(int64_t element) const {
  return static_cast<int64_t>(std::min<absl::int128>(
      absl::int128(element) * std::max<int64_t>(options_.batch_size, 1),
      rows_));
}

int64_t RowStream::ChunkEnd(int64_t begin) const {
  int64_t count = std::min(chunk_elements_, size_ - begin);
  const auto too_long = [&](const Entry* entry) {
    return entry->dtype == tensorflow::DT_STRING &&
           TextBytes(*entry, SelectRows(*entry, first_row_ + RowOf(begin),
                                        first_row_ + RowOf(begin + count))) >
               kChunkBytes;
  };
  // Shuffled rows have the mean length.
  while (!options_.shuffle && count > 1 && absl::c_any_of(entries_, too_long))
    count /= 2;
  return begin + count;
}

StatusOr<Chunk> RowStream::Read(int64_t begin, int64_t end, Pass& pass,
                                const Workers& workers) const try {
  const int64_t first = RowOf(begin), count = RowOf(end) - first;
  Chunk chunk{begin, end};
  Tensor ids;
  if (options_.shuffle && !options_.blocks) {
    TF_ASSIGN_OR_RETURN(ids, AllocateTensor(tensorflow::DT_INT64, {count}));
    const Permutation permutation(rows_, pass.key + options_.shard_index);
    for (int64_t i = 0; i < count; ++i)
      static_cast<int64_t*>(ids.data())[i] =
          first_row_ + permutation(first + i);
  }
  for (const Entry* entry : entries_) {
    Dims shape = entry->shape;
    shape[0] = count;
    TF_ASSIGN_OR_RETURN(chunk.rows.emplace_back(),
                        AllocateTensor(entry->dtype, shape));
    void* out = chunk.rows.back().data();
    if (options_.blocks) continue;
    TF_RETURN_IF_ERROR(
        options_.shuffle
            ? StoredRows(*entry).Gather(Flat<int64_t>(ids), out, workers)
            : ReadSelection(*entry,
                            SelectRows(*entry, first_row_ + first,
                                       first_row_ + first + count),
                            out, workers));
  }
  if (options_.blocks)
    TF_RETURN_IF_ERROR(pass.windows.Read(
        BlockOrder(rows_, row_bytes_, pass.key + options_.shard_index), first,
        count, RowOf(pass.limit), absl::MakeSpan(chunk.rows), workers));
  for (const Tensor& rows : chunk.rows) chunk.bytes += rows.TotalBytes();
  return chunk;
} catch (const std::bad_alloc&) {
  // Iterators call this outside RunKernel.
  return PastLimit("out of memory");
}

Status RowStream::TakeElement(const Chunk& chunk, int64_t element,
                              std::vector<Tensor>& out) const {
  const int64_t first = RowOf(element) - RowOf(chunk.begin),
                count = RowOf(element + 1) - RowOf(element);
  for (size_t i = 0; i < entries_.size(); ++i) {
    const Tensor& rows = chunk.rows[i];
    TensorShape shape = rows.shape();
    if (options_.batch_size == 0) {
      shape.RemoveDim(0);
    } else {
      shape.set_dim(0, count);
    }
    // An element shares only a buffer that is all its own, so that keeping one
    // never keeps its neighbours.
    if (Tensor whole;
        chunk.end - chunk.begin == 1 && whole.CopyFrom(rows, shape)) {
      out.push_back(std::move(whole));
      continue;
    }
    const Tensor& copy = out.emplace_back(rows.dtype(), shape);
    if (!copy.IsInitialized()) return PastLimit("out of memory");
    const int64_t offset = first * RowElements(*entries_[i]),
                  size = ElementSize(rows.dtype());
    if (rows.dtype() == tensorflow::DT_STRING) {
      std::copy_n(Flat<tstring>(rows).data() + offset, copy.NumElements(),
                  static_cast<tstring*>(copy.data()));
    } else {
      std::copy_n(static_cast<const char*>(rows.data()) + offset * size,
                  copy.NumElements() * size, static_cast<char*>(copy.data()));
    }
  }
  return OkStatus();
}

Status RowStream::CheckRows(const Workers& workers) const {
  for (const Entry* entry : entries_)
    TF_RETURN_IF_ERROR(
        CheckFirstUse(*entry, workers, first_row_, first_row_ + rows_));
  return OkStatus();
}

StatusOr<std::string> RowStream::Identity() const {
  TF_ASSIGN_OR_RETURN(const std::string fingerprint,
                      checkpoint_->Fingerprint());
  std::string identity = absl::StrCat(
      "checkpoint ", fingerprint, ", batch_size ", options_.batch_size,
      ", shard ", options_.shard_index, " of ", options_.num_shards,
      options_.drop_remainder ? ", drop_remainder" : "",
      options_.shuffle ? ", shuffle" : "", options_.blocks ? " of blocks" : "",
      ", tensors");
  for (const Entry* entry : entries_)
    absl::StrAppend(&identity, " ", entry->name);
  return identity;
}

Status RowStream::CheckIdentity(std::string_view saved) const {
  TF_ASSIGN_OR_RETURN(const std::string identity, Identity());
  const size_t start = identity.find(' ') + 1, settings = identity.find(',');
  if (saved.size() == identity.size() &&
      saved.substr(settings) == identity.substr(settings)) {
    TF_ASSIGN_OR_RETURN(
        const bool same,
        checkpoint_->HasFingerprint(saved.substr(start, settings - start)));
    if (same) return OkStatus();
  }
  return FailedPrecondition(
      "the iterator was saved on different files or settings: ", Quote(saved),
      ", but ", Quote(checkpoint_->path()), " gives ", Quote(identity));
}

}  // namespace ckpt
