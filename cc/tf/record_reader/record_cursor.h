#ifndef CC_TF_RECORD_READER_RECORD_CURSOR_H_
#define CC_TF_RECORD_READER_RECORD_CURSOR_H_

#include <cstdint>
#include <string>
#include <vector>

#include "cc/checkpoint/checkpoint.h"
#include "cc/tf/common/kernel.h"

namespace ckpt {

// Walks the records of one checkpoint: its tensors, or the rows of one tensor.
// Not thread-safe.
class RecordCursor {
 public:
  // `path` is as the queue gave it. An empty `tensor` means whole tensors.
  static StatusOr<RecordCursor> Open(std::string path,
                                     const std::string& tensor);

  // Opens the same files again, and refuses different ones.
  static StatusOr<RecordCursor> Restore(absl::Span<const tstring> saved,
                                        const std::string& tensor);
  StatusOr<std::vector<std::string>> Save() const;

  bool done() const { return next_ == size(); }

  // Reads the next record, and stays on it.
  Status Read(tstring& key, tstring& value, const Workers& workers);
  void Advance() { ++next_; }

 private:
  static StatusOr<RecordCursor> Open(std::string path,
                                     std::string_view location,
                                     std::string fingerprint,
                                     const std::string& tensor);

  int64_t size() const {
    return rows_of_ != nullptr ? rows_of_->shape[0]
                               : checkpoint_->entries().size();
  }

  std::string path_;
  std::string tensor_;
  CheckpointPtr checkpoint_;
  const Entry* rows_of_ = nullptr;
  int64_t next_ = 0;
};

}  // namespace ckpt

#endif  // CC_TF_RECORD_READER_RECORD_CURSOR_H_
