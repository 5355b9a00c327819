#ifndef CC_FORMATS_WRITER_H_
#define CC_FORMATS_WRITER_H_

#include <memory>
#include <set>
#include <vector>

#include "cc/catalog/catalog.h"
#include "cc/io/atomic_file.h"
#include "cc/read/tensor_stream.h"

namespace ckpt {

// Writes a checkpoint in bounded memory. At every instant its path opens as
// what it held before, or as the whole of this. Not thread-safe.
class CheckpointWriter {
 public:
  // A path that ends in .safetensors gives that format, and any other is the
  // prefix of a V2 checkpoint, which has no place for metadata.
  static StatusOr<std::unique_ptr<CheckpointWriter>> Create(
      std::string_view path, const Metadata& metadata = {});
  virtual ~CheckpointWriter() = default;

  // Streams the tensor now. After an error, Commit fails too.
  Status Add(const TensorStream& tensor);
  Status Commit();

 protected:
  virtual Status Write(const TensorStream& tensor) = 0;
  virtual Status Finish() = 0;

 private:
  std::set<std::string> names_;
  bool failed_ = false;
};

bool IsSafetensorsPath(std::string_view path);

// The same for tensors that are all known, which spares safetensors a copy.
Status WriteCheckpoint(std::string_view path, std::vector<TensorStream> tensors,
                       const Metadata& metadata);

// An error if a V2 checkpoint under this prefix would be taken for another
// file, or would hide one.
Status CheckPlainPrefix(std::string_view prefix);

// Appends the bytes of a tensor of numbers. Notes and returns their checksum.
StatusOr<uint32_t> AppendNumbers(const TensorStream& tensor, AtomicFile& file);

// An absolute path for a new file or prefix, whose directory now exists.
StatusOr<std::string> PrepareDestination(std::string_view path);

// Refuses an empty name, and one that is in `names`, to which it is added.
Status ClaimName(const std::string& name, std::set<std::string>& names);

}  // namespace ckpt

#endif  // CC_FORMATS_WRITER_H_
