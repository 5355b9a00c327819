#ifndef CC_TRAINING_MUTABLE_ROWS_H_
#define CC_TRAINING_MUTABLE_ROWS_H_

#include <mutex>
#include <optional>
#include <shared_mutex>

#include "cc/checkpoint/delta.h"
#include "cc/embedding/simd/vector_kernels.h"
#include "cc/read/row_source.h"
#include "cc/training/touched_rows.h"

namespace ckpt {

struct TrainingOptions {
  DataType key_dtype;
  int64_t dim;
  UpdateRule rule = UpdateRule::kSgd;
  // Keras's names, in the type that it gives them.
  float momentum = 0, beta_1 = 0, beta_2 = 0, epsilon = 0,
        initial_accumulator = 0;
  // One minus the betas, which loses digits if it is computed in float.
  float first_decay = 0, second_decay = 0;
  InitialRows initial;
  MemoryLimit limit;
};

// The gradient of keys[i] is shares[i] times row picks[i] of `rows`. Without
// picks it is row i, and without shares 1 times that.
struct Gradients {
  const float* rows;
  int64_t row_count;
  const int64_t* picks = nullptr;
  const float* shares = nullptr;
};

// The keys that one of several tables is given.
struct Shard {
  bool Has(const Keys& keys, int64_t i) const;

  int64_t index = 0;
  int64_t count = 1;
};

// A stream of readers would keep a writer waiting for std::shared_mutex
// forever.
class FairSharedMutex {
 public:
  void lock() {
    const std::lock_guard turn(gate_);
    mutex_.lock();
  }
  void unlock() { mutex_.unlock(); }
  void lock_shared() {
    const std::lock_guard turn(gate_);
    mutex_.lock_shared();
  }
  void unlock_shared() { mutex_.unlock_shared(); }

 private:
  std::mutex gate_;
  std::shared_mutex mutex_;
};

// A table of float vectors that training changes. It holds only the rows that
// were touched, and reads the rest from a base. Thread-safe: a look-up sees
// each change whole or not at all, and a change that fails changes nothing.
class MutableRows {
 public:
  // `base` may be null, and `keys` empty for row numbers.
  static StatusOr<std::unique_ptr<MutableRows>> Open(TrainingOptions options,
                                                     const CheckpointPtr& base,
                                                     std::string_view keys,
                                                     std::string_view values,
                                                     const Workers& workers);

  struct Counts {
    int64_t base = 0;
    // Keys that were added, less those that were removed.
    int64_t added = 0;
    int64_t steps = 0;
    // 0 until it first changes.
    int64_t version = 0;
  };
  Counts counts() const;
  const TrainingOptions& options() const { return options_; }

  // As given to Open.
  struct Base {
    CheckpointPtr checkpoint;
    std::string keys, values;
  };
  const Base& base() const { return opened_; }

  // An unknown key reads as its initial row, and is not added.
  Status Lookup(const Keys& keys, float* out, const Workers& workers) const;

  // One step. Equal keys' gradients are summed in order, so the result is the
  // same with any number of threads.
  Status Apply(const Keys& keys, const Gradients& gradients,
               float learning_rate, const Workers& workers,
               const VectorKernels& kernels = SupportedKernels()[0]);
  // Of equal keys the last wins. The optimizer's state stays.
  Status Assign(const Keys& keys, const float* rows, const Workers& workers);
  Status Remove(const Keys& keys, const Workers& workers);

  // Writes a delta, whose tensors' names start with `scope`. `settings` is for
  // whoever loads it. Look-ups go on meanwhile.
  Status Save(std::string_view prefix, std::string_view scope,
              const DeltaBase& base, std::string_view settings,
              const Workers& workers) const;
  // Drops every change, and takes its shard of these deltas, whose base the
  // caller has checked.
  Status Restore(absl::Span<const DeltaParts> deltas, Shard shard,
                 const Workers& workers);

 private:
  // Keys with their slots. New ones are filled, but not yet committed.
  struct Touched {
    std::vector<int64_t> slots;
    int64_t staged = 0;
  };

  explicit MutableRows(TrainingOptions options)
      : options_(std::move(options)) {}

  int64_t record_floats() const {
    return options_.dim * (1 + StateVectors(options_.rule));
  }
  void ResetState(float* record) const;
  // Comes before any use of the rows, with neither lock held.
  Status PartFromParentProcess() const;
  Status FindInBase(const Keys& keys, int64_t* rows,
                    const Workers& workers) const;
  // With `read_base`, new records get their current values.
  StatusOr<Touched> Touch(TouchedRows& rows, const Keys& keys, bool read_base,
                          const Workers& workers) const;
  // Makes the keys present. Call it under `rows_mutex_`.
  void Commit(const Touched& touched);
  Status RestoreInto(TouchedRows& rows, const DeltaParts& delta, bool removals,
                     Shard shard, const Workers& workers) const;

  const TrainingOptions options_;
  Base opened_;
  std::optional<KeyIndex> base_index_;
  std::unique_ptr<RowSource> stored_base_;
  std::unique_ptr<RowSource> cast_base_;
  const RowSource* base_ = nullptr;

  // Changes and saves take turns through the first. They take the second only
  // while they write what a look-up reads.
  mutable std::mutex change_mutex_;
  mutable FairSharedMutex rows_mutex_;
  std::unique_ptr<TouchedRows> rows_;
  Counts counts_;
  // Records that are marked as removed.
  int64_t tombstones_ = 0;
};

}  // namespace ckpt

#endif  // CC_TRAINING_MUTABLE_ROWS_H_
