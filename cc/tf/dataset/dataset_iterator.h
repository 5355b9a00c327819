#ifndef CC_TF_DATASET_DATASET_ITERATOR_H_
#define CC_TF_DATASET_DATASET_ITERATOR_H_

#include <memory>
#include <string>

#include "cc/tf/dataset/row_stream.h"
#include "cc/tf/reader/reader_resource.h"
#include "tensorflow/core/framework/dataset.h"

namespace ckpt {

// `stream` and `epoch_key` belong to `dataset`, which the iterator keeps alive.
std::unique_ptr<tensorflow::data::IteratorBase> MakeRowIterator(
    const tensorflow::data::DatasetBase* dataset, const std::string& prefix,
    const RowStream& stream, ReaderResource::EpochKey& epoch_key);

}  // namespace ckpt

#endif  // CC_TF_DATASET_DATASET_ITERATOR_H_
