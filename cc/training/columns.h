// A table in training has a column of vectors for its values, and one for each
// slot of its optimizers. These say what the rows are that nothing has changed.
#ifndef CC_TRAINING_COLUMNS_H_
#define CC_TRAINING_COLUMNS_H_

#include <map>
#include <mutex>
#include <optional>

#include "cc/catalog/initial_rows.h"
#include "cc/checkpoint/chain.h"
#include "cc/io/draft.h"
#include "cc/read/stored_rows.h"
#include "cc/training/idle_steps.h"
#include "cc/training/touched_rows.h"

namespace ckpt {

inline constexpr int kValues = 0;
// In place of a base row: the key's vector is not wanted.
inline constexpr int64_t kSkipped = -2;

inline bool IsZeroRow(const float* row, int64_t dim) {
  int nonzero = 0;
  for (int64_t i = 0; i < dim; ++i) nonzero |= row[i] != 0;
  return nonzero == 0;
}

// A stored matrix under a column. Thread-safe.
class BaseRows {
 public:
  // `keys` is empty for row numbers.
  static StatusOr<std::shared_ptr<const BaseRows>> Open(
      const CheckpointPtr& checkpoint, std::string_view keys,
      std::string_view values, DataType key_dtype, int64_t dim,
      const Workers& workers);

  const CheckpointPtr& checkpoint() const { return checkpoint_; }
  const Entry& entry() const { return *stored_.stored(); }
  bool has_keys() const { return !keys_.empty(); }
  const KeyIndex& index() const { return index_; }
  const RowSource& floats() const {
    return cast_ ? *cast_ : static_cast<const RowSource&>(stored_);
  }

  // Without its paths. The first call may take a pass over the file.
  StatusOr<DeltaBase> Describe(const Workers& workers) const;

  // The same rows, as ShortenChain writes them. Its files lie under
  // `directory`, for as long as this object lives.
  StatusOr<std::shared_ptr<const BaseRows>> Shortened(
      const std::string& directory, const Workers& workers) const;

  BaseRows(CheckpointPtr checkpoint, std::string_view keys, const Entry& values,
           KeyIndex index);

 private:
  const CheckpointPtr checkpoint_;
  const std::string keys_;
  const KeyIndex index_;
  const StoredRows stored_;
  const std::unique_ptr<RowSource> cast_;
  mutable std::mutex identifying_;
  mutable std::string identity_;
  Lazy<std::pair<std::unique_ptr<DraftFolder>, std::shared_ptr<const BaseRows>>>
      shortened_;
};

// Differs from every earlier one of this process.
int64_t NewLineage();

struct VectorColumn {
  int64_t stored_rows() const { return base ? base->floats().rows() : 0; }

  // May be null. A key that it lacks has its initial row.
  std::shared_ptr<const BaseRows> base;
  InitialRows initial;
  // Multiplies both, for the decay that they have been through.
  float scale = 1;
  // Which vector of a record it is. Records have none for a column until it
  // first changes.
  int place = -1;
  // Of its vectors. In a new column, 0 stands for the table's dim.
  int64_t width = 0;
  // It stays for as long as the column changes only row by row, and by decay.
  int64_t lineage = NewLineage();
  // The logarithm of all that decay, which `scale` is too narrow for.
  double decay = 0;
  // For an open table's values: whether its deltas have all its rows, since
  // nobody else could name its base.
  bool stands_alone = false;
};

struct VectorColumns {
  bool is_closed() const { return rows >= 0; }
  const VectorColumn& values() const { return by_id.at(kValues); }
  StatusOr<const VectorColumn*> Find(int id) const;

  // Gives these columns a place too, and numbers all places anew.
  Status Hold(absl::Span<const int> ids);
  // Sets each key's base row, which in a closed table is the key.
  Status Locate(const Keys& keys, int64_t* base_rows,
                const Workers& workers) const;

  // A closed table's keys are the numbers below this. An open one has -1, and
  // takes any key. The bases of its columns have the same rows in one order.
  int64_t rows = -1;
  std::map<int, VectorColumn> by_id;
  // Where the vector at each place starts in a record, and then its size.
  std::vector<int64_t> starts = {0};
};

// Each column's number, for itself.
inline std::map<int, int> AllAsTheyAre(const VectorColumns& columns) {
  std::map<int, int> sources;
  for (const auto& [id, column] : columns.by_id) sources[id] = id;
  return sources;
}

// The rows that have no record, as they are at one instant.
class UntouchedRows {
 public:
  UntouchedRows(std::shared_ptr<const VectorColumns> columns,
                const IdleSteps& idle);

  // `base_rows` are from Locate. Rows of `out` that are kSkipped stay as they
  // are.
  Status Read(int column, const Keys& keys, absl::Span<const int64_t> base_rows,
              float* out, const Workers& workers) const;

  // The column that moves such rows, unless it is zero for all of them.
  int drive() const { return drive_; }
  // The same rows with the idle steps in the scales, but for what the drive has
  // moved.
  VectorColumns Rescaled() const;

 private:
  Status ReadScaled(int column, float factor, const Keys& keys,
                    absl::Span<const int64_t> base_rows, float* out,
                    const Workers& workers) const;
  float FactorOf(int column) const;

  std::shared_ptr<const VectorColumns> columns_;
  absl::InlinedVector<std::pair<int, float>, 4> factors_;
  int drive_ = kNoColumn, squares_ = kNoColumn;
  IdleSteps::Moves moves_;
};

}  // namespace ckpt

#endif  // CC_TRAINING_COLUMNS_H_
