#ifndef CC_TF_DATASET_CHUNK_SPLITS_H_
#define CC_TF_DATASET_CHUNK_SPLITS_H_

#include <memory>

#include "cc/tf/dataset/row_stream.h"
#include "tensorflow/core/framework/dataset.h"

namespace ckpt {

// Hands out chunks to tf.data service workers. A split is the int64 vector
// (key, begin, end). It carries its epoch's key, so that all workers shuffle
// alike whenever they join.
std::unique_ptr<tensorflow::data::SplitProvider> MakeChunkSplits(
    const RowStream& stream, uint64_t key);

}  // namespace ckpt

#endif  // CC_TF_DATASET_CHUNK_SPLITS_H_
