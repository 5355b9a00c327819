// tf.data refuses to checkpoint a `map` that has a stateful op, which every op
// with a resource input is. Those in read_only_ops.txt only read immutable
// data, and `interleave` needs to open a reader and make a dataset of it.

#include "tensorflow/core/framework/dataset_stateful_op_allowlist.h"

namespace ckpt {

// TensorFlow's list. Its own macro goes through an inline function's static
// variable, of which a library that exports nothing would get a private copy.
extern tensorflow::data::AllowlistedStatefulOpRegistry*
    tensorflow_allowlist asm(
        "_ZZN10tensorflow4data29AllowlistedStatefulOpRegistry6GlobalEvE3reg");

namespace {

const bool kRegistered = [] {
  for (const char* op : {
           "Ckpt>Reader",
           "Ckpt>CheckpointDataset",
#include "tensorflow_ckpt_ops/_private/read_only_ops.inc"
       }) {
    if (tensorflow_allowlist != nullptr)
      tensorflow_allowlist->Add(op).IgnoreError();
  }
  return true;
}();

}  // namespace
}  // namespace ckpt
