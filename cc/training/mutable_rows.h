#ifndef CC_TRAINING_MUTABLE_ROWS_H_
#define CC_TRAINING_MUTABLE_ROWS_H_

#include <mutex>
#include <optional>
#include <shared_mutex>

#include "cc/checkpoint/delta.h"
#include "cc/training/columns.h"
#include "cc/training/tenure.h"

namespace ckpt {

struct TrainingOptions {
  DataType key_dtype;
  int64_t dim;
  MemoryLimit limit;
  // For an open table.
  Tenure tenure;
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
  struct Holdings {
    // Keys that have a record, or that were removed from the base.
    int64_t changed;
    int64_t evictions, private_bytes, spilled_bytes;
  };
  Holdings holdings() const;
  const TrainingOptions& options() const { return options_; }
  std::shared_ptr<const VectorColumns> columns() const;
  // The base of the values, as long as they are just that.
  std::shared_ptr<const BaseRows> UnchangedBase() const;

  // An unknown key of an open table reads as its initial row, and is not added.
  // In a closed one it is an error, or with `lenient` leaves its row of `out`.
  Status Lookup(int column, const Keys& keys, float* out,
                const Workers& workers, bool lenient = false,
                int64_t* unknown_keys = nullptr) const;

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
    // Rows of the base that have a record or were removed, and just the latter.
    // Both ascend.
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
  // An optimizer without a rule makes its step of several assignments.
  enum class StepPart { kNone, kWithin, kEnd };
  // Of equal keys the last wins. The other columns stay.
  Status Assign(int column, const Keys& keys, const float* rows,
                const Workers& workers, StepPart part = StepPart::kNone);
  Status Remove(const Keys& keys, const Workers& workers);
  // Counts a sighting for each key that the table lacks, and says which of all
  // the keys a step should now train.
  Status Admit(const Keys& keys, bool* trains, const Workers& workers);

  // An instant in the life of some columns. It means nothing to another table
  // or process.
  using Mark = std::vector<int64_t>;
  // How they differ from what they were at a mark.
  struct News {
    std::shared_ptr<const VectorColumns> columns;
    Mark mark;
    // Without this, there is no telling, and `written` has every record's key.
    bool continues;
    KeptKeys written;
    // These may have come back since, or never have been there at the mark.
    KeptKeys removed;
    // For each column: the factor of all other rows, and its scale at the mark.
    std::vector<float> factors, earlier_scales;
    std::vector<int64_t> sightings;
  };
  // Nothing changes until `use` returns, though look-ups go on. It is not
  // called if a written row is not finite in the first column.
  Status WithNews(absl::Span<const int> columns, const Mark& since,
                  const Workers& workers,
                  absl::FunctionRef<Status(const News&)> use);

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
    // As Sightings::Numbers gives them, likewise.
    std::optional<std::vector<int64_t>> sightings;
  };
  Status Rearrange(const Rearrangement& changes, const Workers& workers);
  // Becomes what `source` is now in these columns, or in all if there are none.
  Status CopyFrom(MutableRows& source, absl::Span<const int> columns,
                  const Workers& workers);

  // Which columns a delta holds, as its values and then as its state.
  struct Saved {
    // Whether it has the state of these columns.
    bool Fits(const DeltaParts& delta, const VectorColumns& all) const;

    std::vector<int> columns = {kValues};
    // As in DeltaHeader. To Restore, -1 stands for any, with its state left
    // out.
    int64_t rule = 0;
    // Whether Save adds the ages and the sightings.
    bool resumes = false;
    // Whether it lists all rows of an open table, and needs no base.
    bool is_whole = false;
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
      return place < 0 ? nullptr : rows->record(slot) + columns->starts[place];
    }
    // The bits of these columns in TouchedRows::Header::changed.
    uint32_t BitsOf(absl::Span<const int> ids) const;
    // Turns the rows that were removed from the base into kNoRow.
    void LeaveOutGone(absl::Span<int64_t> base_rows) const;
    std::vector<int64_t> GoneRows() const;
    int64_t size() const { return counts.base + counts.added; }

    std::shared_ptr<const VectorColumns> columns;
    std::unique_ptr<TouchedRows> rows;
    IdleSteps idle;
    Counts counts;
    // Records that are marked as removed. They hold initial rows.
    int64_t tombstones = 0;
    // A bit for each row of the base, once one has been removed.
    std::vector<uint64_t> gone;
    int64_t gone_count = 0;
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
  // `gone` is told the place of each key that leaves, and whether any mark can
  // have had it.
  Status RemoveFrom(State& state, const Keys& keys, const Workers& workers,
                    absl::FunctionRef<void(int64_t, bool)> gone) const;
  // The same for `state_`, which then gives the room back.
  Status Dismiss(const Keys& keys, const Workers& workers);
  // Call it under `rows_mutex_`, for keys that were updated at this step.
  void NoteAges(const Keys& keys, const Touched& touched, int64_t step);
  Status Evict(const Workers& workers);
  StatusOr<KeysByTime> KeysByAge(const Workers& workers) const;
  // Gives every key of an open table a record with all that lies on a base.
  Status TakeStoredRows(const Workers& workers);
  // Gives the records a vector for each of these columns.
  // Ages come with the values.
  Status Hold(std::vector<int> ids, const Workers& workers);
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
                     Shard shard, const Workers& workers) const;

  const TrainingOptions options_;
  // Changes and saves take turns through the first. They take the second only
  // while they write what a look-up reads.
  std::mutex change_mutex_;
  mutable FairSharedMutex rows_mutex_;
  State state_;

  // Each mark ends an epoch.
  int64_t epoch_ = 1;
  // By epoch. It is whole for those after `removals_known_after_`.
  KeysByTime removals_;
  int64_t removals_known_after_ = 0;
  Sightings sightings_;
  // Each key by its age, and also by earlier ones. It is made when needed.
  std::optional<KeysByTime> by_age_;
  std::atomic<int64_t> evictions_{0}, sighting_bytes_{0};
};

class MutableRows::SteppedVectors {
 public:
  explicit SteppedVectors(const State& state);

  uint32_t bits() const { return bits_; }
  RowVectors operator[](int64_t slot) const {
    float* const record = state_.rows->record(slot);
    const auto at = [&](int n) {
      return starts_[n] < 0 ? nullptr : record + starts_[n];
    };
    return {at(0), {at(1), at(2), at(3)}};
  }
  void CatchUp(int64_t slot,
               const VectorKernels& kernels = SupportedKernels()[0]) const {
    TouchedRows::Header& header = state_.rows->header(slot);
    if (header.stamp == state_.idle.now()) return;
    state_.idle.CatchUp(header.stamp, dim_, (*this)[slot], kernels);
    header.stamp = state_.idle.now(), header.changed |= bits_;
  }

 private:
  const State& state_;
  const int64_t dim_;
  int64_t starts_[4];
  uint32_t bits_ = 0;
};

}  // namespace ckpt

#endif  // CC_TRAINING_MUTABLE_ROWS_H_
