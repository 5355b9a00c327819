#ifndef CC_CHECKPOINT_ROW_PLACES_H_
#define CC_CHECKPOINT_ROW_PLACES_H_

#include <optional>

#include "cc/checkpoint/delta.h"
#include "cc/read/row_set.h"

namespace ckpt {

// One of the tensors that a delta shows.
struct DeltaView {
  enum Kind { kKeys, kValues, kById };

  Kind kind;
  const DeltaLayout* delta;
  // What it lies on. If that is null, keys are the row numbers.
  const Entry* base;
  const Entry* own;
  int64_t rows;
};

// Null unless the entry is one.
const DeltaView* ViewOf(const Entry& entry);

// Where the rows of a view lie, through a whole chain, so that a look-up costs
// the same however long that is. A row's place counts through the rows of the
// root, and then those of each layer. Immutable.
struct RowPlaces {
  struct Layer {
    const DeltaView* view;
    int64_t first_place;
    // The factor of its own rows, and that of its initial ones.
    float scale, initial_scale;
    // Rows below this that nothing lists, and no lower layer has, are its
    // initial ones.
    int64_t initial_end;
  };

  // It takes about as long as reading the chain's row numbers.
  static StatusOr<RowPlaces> Of(const DeltaView& view, const Workers& workers);

  // In place of a place: the initial row of that layer. It is its own inverse.
  static int64_t InitialOf(int64_t layer) { return -2 - layer; }

  // An id that is no row gets -1.
  void Find(absl::Span<const int64_t> ids, int64_t* found) const;
  const Layer& LayerAt(int64_t place) const;

  // Whether each row is stored somewhere as it is.
  bool AreStored() const;
  // What all the rows are that are stored nowhere, unless they differ in that.
  std::optional<InitialRows> SoleInitial() const;

  // The base of the lowest layer, which may be null.
  const Entry* root;
  int64_t root_rows;
  // Unless it is listed, row r below `kept` is `scale` times the r-th row of
  // the root that is not `removed`.
  int64_t kept;
  float scale = 1;
  RowSet removed;
  // The rows that a layer has, and their places.
  RowSet listed;
  std::vector<int64_t> places;
  // The lowest first.
  std::vector<Layer> layers;
  int64_t rows;
  bool has_initial_rows = false;
};

}  // namespace ckpt

#endif  // CC_CHECKPOINT_ROW_PLACES_H_
