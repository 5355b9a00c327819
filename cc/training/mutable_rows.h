#ifndef CC_TRAINING_MUTABLE_ROWS_H_
#define CC_TRAINING_MUTABLE_ROWS_H_

#include <mutex>
#include <optional>
#include <shared_mutex>

#include "cc/checkpoint/delta.h"
#include "cc/training/columns.h"

namespace ckpt {

struct TrainingOptions {
  DataType key_dtype;
  int64_t dim;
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

// A table of float vectors that training changes, in the columns of columns.h.
// It holds a record only for the keys that were touched. Thread-safe: a look-up
// sees each change whole or not at all, and a change that fails changes
// nothing.
class MutableRows {
 public:
  // `rows` is as in VectorColumns.
  static StatusOr<std::unique_ptr<MutableRows>> Open(TrainingOptions options,
                                                     VectorColumn values,
                                                     int64_t rows = -1);

  struct Counts {
    int64_t base = 0;
    // Keys that were added, less those that were removed.
    int64_t added = 0;
    int64_t steps = 0;
    // Grows with each change.
    int64_t version = 0;
  };
  Counts counts() const;
  const TrainingOptions& options() const { return options_; }
  std::shared_ptr<const VectorColumns> columns() const;
  // The base of the values, as long as they are just that.
  std::shared_ptr<const BaseRows> UnchangedBase() const;

  // An unknown key of an open table reads as its initial row, and is not added.
  // In a closed one it is an error, or with `lenient` leaves its row of `out`.
  Status Lookup(int column, const Keys& keys, float* out,
                const Workers& workers, bool lenient = false) const;

  // Gives `visit` every key that has a record, which may be many.
  Status VisitTouchedKeys(absl::FunctionRef<Status(const Keys&)> visit) const;

  // How the values differ from their base at one instant.
  struct Changes {
    // Null if no row is simply a multiple of a stored one.
    std::shared_ptr<const Overlay> overlay() const;

    std::shared_ptr<const VectorColumns> columns;
    // That of the rows without a record. It is NaN if each has gone its own
    // way.
    float scale;
    // Rows of the base that have a record, and those of them whose keys were
    // removed. Both ascend.
    std::vector<int64_t> touched, removed;
    // The keys that an open table has beyond its base, oldest first.
    Column added;
  };
  StatusOr<Changes> ListChanges() const;

  // One step, after so many `iterations` of its optimizer. Equal keys'
  // gradients are summed in order, so the result is the same with any number of
  // threads.
  Status Apply(const Optimizer& optimizer, const Keys& keys,
               const Gradients& gradients, float learning_rate,
               int64_t iterations, const Workers& workers,
               const VectorKernels& kernels = SupportedKernels()[0]);
  // Of equal keys the last wins. The other columns stay.
  Status Assign(int column, const Keys& keys, const float* rows,
                const Workers& workers, bool counts_as_step = false);
  Status Remove(const Keys& keys, const Workers& workers);

  // The next two take as long as it takes to copy the records.
  struct Rearrangement {
    // Columns to add, or to start anew.
    std::map<int, VectorColumn> fresh;
    // Columns that become a copy of another.
    std::map<int, int> copied;
    std::vector<int> dropped;
    // For a closed table. By default it stays.
    int64_t rows = -1;
    // Counts::steps, likewise.
    int64_t steps = -1;
  };
  Status Rearrange(const Rearrangement& changes, const Workers& workers);
  // Becomes what `source` is now in these columns, or in all if there are none.
  Status CopyFrom(MutableRows& source, absl::Span<const int> columns,
                  const Workers& workers);

  // Which columns a delta holds, as its values and then as its state.
  struct Saved {
    // Whether it has the state of these columns.
    bool Fits(const DeltaParts& delta) const;

    std::vector<int> columns = {kValues};
    // As in DeltaHeader. To Restore, -1 stands for any, with its state left
    // out.
    int64_t rule = 0;
  };
  // Replaces those columns by its shard of these deltas, which lie on `base`.
  // Only with `resizes` may a closed table get another number of rows.
  Status Restore(absl::Span<const DeltaParts> deltas,
                 std::shared_ptr<const BaseRows> base, const Saved& saved,
                 Shard shard, bool resizes, const Workers& workers);

  // Writes a delta, whose tensors' names start with `scope`. `settings` is for
  // whoever loads it. Look-ups go on meanwhile.
  Status Save(const Saved& saved, std::string_view prefix,
              std::string_view scope, const DeltaBase& base,
              std::string_view settings, const Workers& workers);

 private:
  struct State {
    float* vector(int64_t slot, int place) const {
      return place < 0 ? nullptr : rows->record(slot) + place * dim;
    }
    // The bits of these columns in TouchedRows::Header::changed.
    uint32_t BitsOf(absl::Span<const int> ids) const;

    int64_t dim;
    std::shared_ptr<const VectorColumns> columns;
    std::unique_ptr<TouchedRows> rows;
    IdleSteps idle;
    Counts counts;
    // Records that are marked as removed.
    int64_t tombstones = 0;
  };

  // Keys with their slots. New ones are filled, but not yet committed.
  struct Touched {
    std::vector<int64_t> slots;
    int64_t staged = 0;
  };

  // Where the records hold what the present optimizer changes.
  class SteppedVectors;

  explicit MutableRows(TrainingOptions options)
      : options_(std::move(options)) {}

  // Comes before any use of the rows, with neither lock held.
  Status PartFromParentProcess() const;

  // The rest need `change_mutex_`.
  // New records get their current vectors, but for those in `unread`.
  StatusOr<Touched> Touch(State& state, const Keys& keys, uint32_t unread,
                          const Workers& workers) const;
  // Makes the keys present. For `state_`, call it under `rows_mutex_`.
  static void Commit(State& state, const Touched& touched);
  static void MarkRemoved(State& state, int64_t slot);
  // Gives the records a vector for each of these columns.
  Status Hold(absl::Span<const int> ids, const Workers& workers);
  // Catches every row up, which changes no look-up, and forgets the idle steps.
  Status Settle(const Workers& workers);
  Status TouchMovedRows(const Workers& workers);
  // A state of `columns`. Those in `sources` take the vectors of a column of
  // `from`, which is settled.
  StatusOr<State> Rebuilt(const State& from, VectorColumns columns,
                          const std::map<int, int>& sources,
                          const Workers& workers) const;
  void Install(State state);
  Status RestoreInto(State& state, const DeltaParts& delta, const Saved& saved,
                     bool removals, Shard shard, const Workers& workers) const;

  const TrainingOptions options_;
  // Changes and saves take turns through the first. They take the second only
  // while they write what a look-up reads.
  std::mutex change_mutex_;
  mutable FairSharedMutex rows_mutex_;
  State state_;
};

class MutableRows::SteppedVectors {
 public:
  explicit SteppedVectors(const State& state);

  uint32_t bits() const { return bits_; }
  RowVectors operator[](int64_t slot) const {
    return {state_.vector(slot, places_[0]),
            {state_.vector(slot, places_[1]), state_.vector(slot, places_[2]),
             state_.vector(slot, places_[3])}};
  }
  void CatchUp(int64_t slot,
               const VectorKernels& kernels = SupportedKernels()[0]) const {
    TouchedRows::Header& header = state_.rows->header(slot);
    if (header.stamp == state_.idle.now()) return;
    state_.idle.CatchUp(header.stamp, state_.dim, (*this)[slot], kernels);
    header.stamp = state_.idle.now(), header.changed |= bits_;
  }

 private:
  const State& state_;
  int places_[4];
  uint32_t bits_ = 0;
};

}  // namespace ckpt

#endif  // CC_TRAINING_MUTABLE_ROWS_H_
