// A delta: a V2 checkpoint of the rows that training has changed, and the
// identity of the base that has the rest. docs/training.md describes the
// layout.
#ifndef CC_CHECKPOINT_DELTA_H_
#define CC_CHECKPOINT_DELTA_H_

#include <optional>

#include "cc/catalog/initial_rows.h"
#include "cc/checkpoint/chain.h"
#include "cc/read/tensor_stream.h"
#include "tensorflow/core/framework/types.h"

namespace ckpt {

inline constexpr std::string_view kDeltaHeader = "_DELTA/header";

// Users store this, as one int64 vector: the version, and then these in order.
struct DeltaHeader {
  static constexpr int64_t kVersion = 2;

  std::vector<int64_t> Numbers() const;

  int64_t steps = 0;
  // Which formula the state belongs to.
  int64_t rule = 0;
  InitialRows initial;
  // If the keys are just the numbers below some count, that. Version 1 lacks
  // it.
  int64_t rows = -1;
};

// The tensors of one delta, checked against each other.
struct DeltaParts {
  // `scope` starts their names.
  static StatusOr<DeltaParts> Of(const std::vector<Entry>& entries,
                                 std::string_view scope = "");

  DeltaHeader header;
  DeltaBase base;
  // For the values and each vector of state: the factor of every row that is
  // not listed. Version 1 lacks them, and gets ones.
  std::vector<float> scales;
  // Changed rows of the base in ascending order, and then added keys, whose
  // base row is -1.
  const Entry *keys, *base_rows, *values, *state;
  // Of the base, in ascending order.
  const Entry *removed_keys, *removed_rows;
  // As in cc/training/tenure.h. Each may be null.
  const Entry *ages = nullptr, *sightings = nullptr;
};

// The same, to be written. `tensors` are named as in DeltaParts.
struct DeltaContents {
  // `scope` starts the names. It appears only if `last_check` passes.
  Status Write(std::string_view prefix, std::string_view scope = "",
               absl::FunctionRef<Status()> last_check = OkStatus) const;

  DeltaHeader header;
  DeltaBase base;
  std::vector<float> scales;
  // For whoever loads it.
  std::string settings;
  std::vector<TensorStream> tensors;
};

template <typename T>
TensorStream Listed(std::string name, std::vector<T> elements) {
  const int64_t size = elements.size();
  return {std::move(name),
          tensorflow::DataTypeToEnum<T>::value,
          {size},
          [elements = std::move(elements)](ChunkVisitor visit) {
            return visit(elements.data(), elements.size());
          }};
}

// For its vectors of int64.
StatusOr<std::vector<int64_t>> ReadIntegers(const Entry& entry,
                                            const Workers& workers);
bool AreAscendingRows(absl::Span<const int64_t> ids, int64_t rows);

// What a delta says of itself, which can be read without its base. For any
// other checkpoint, only `path` is set.
struct StoredDelta {
  static StatusOr<StoredDelta> At(std::string_view path,
                                  const Workers& workers);

  std::string path;
  DeltaBase base;
  std::string settings;
};

// What the index of a delta's keys is made from.
struct DeltaLayout {
  DeltaParts parts;
  CheckpointPtr base;
  int64_t base_size = 0;
  // How many of its rows are the base's.
  int64_t changed = 0;
  std::vector<int64_t> removed;
};

// Null unless it is a delta.
inline const DeltaLayout* DeltaOf(const Checkpoint* checkpoint) {
  return checkpoint != nullptr && checkpoint->packed() != nullptr
             ? checkpoint->packed()->delta.get()
             : nullptr;
}

// If the catalog is a delta's, opens its base and shows the two together as
// "keys" and "values". Where the keys are row numbers, "rows" has row k for key
// k.
Status ShowAsDelta(const std::string& path, const OpenOptions& options,
                   Catalog& catalog, Checkpoint::Files& files,
                   const Workers& workers);

}  // namespace ckpt

#endif  // CC_CHECKPOINT_DELTA_H_
