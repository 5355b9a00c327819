#include "cc/catalog/interleave.h"

namespace ckpt {

StatusOr<Entry> Interleaved(const Entry& entry) {
  TF_RETURN_IF_ERROR(entry.error);
  const int64_t count = entry.pieces.size();
  for (int64_t i = 0; i < count && count > 1; ++i) {
    Dims expected = entry.shape;
    expected[0] = entry.shape[0] / count + (i < entry.shape[0] % count);
    if (entry.pieces[i].extent != expected) {
      return InvalidArgument(
          Describe(entry),
          " was not saved in partitions that \"mod\" can have: slice ", i,
          " of ", count, " has shape ", ShapeText(entry.pieces[i].extent),
          ", expected ", ShapeText(expected));
    }
  }
  Entry interleaved = entry;
  interleaved.interleaved = count > 1;
  return interleaved;
}

int64_t CountPartitions(const Entry& entry) {
  int64_t count = 1;
  for (size_t i = 1; i < entry.pieces.size(); ++i)
    count += entry.pieces[i].start[0] != entry.pieces[i - 1].start[0];
  return count;
}

}  // namespace ckpt
