#include "cc/read/subscript.h"

#include <algorithm>

namespace ckpt {
namespace {

StatusOr<Range> ResolveSlice(int64_t dim, int64_t start, int64_t stop,
                             int64_t step) {
  if (step == 0) return InvalidArgument("a slice's step cannot be zero");
  if (step == kOmitted) step = 1;
  const int64_t lowest = step > 0 ? 0 : -1, highest = dim + lowest;
  const auto clamp = [&](int64_t bound, int64_t omitted) {
    return bound == kOmitted
               ? omitted
               : std::clamp(bound < 0 ? bound + dim : bound, lowest, highest);
  };
  start = clamp(start, step > 0 ? lowest : highest);
  stop = clamp(stop, step > 0 ? highest : lowest);
  const int64_t distance = step > 0 ? stop - start : start - stop;
  const int64_t count = distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0;
  return Range{start, count > 1 ? step : 1, count};
}

}  // namespace

StatusOr<Subscript> ResolveSubscript(absl::Span<const int64_t> shape,
                                     std::string_view kinds,
                                     const absl::Span<const int64_t>* bounds) {
  const auto terms = [&](char kind) -> size_t {
    return std::count(kinds.begin(), kinds.end(), kind);
  };
  const size_t indexed = terms('i') + terms('s');
  if (kinds.find_first_not_of("isn.") != kinds.npos ||
      (bounds != nullptr && bounds->size() != terms('i') + 3 * terms('s'))) {
    return InvalidArgument("the index kinds ", Quote(kinds),
                           " do not match their bounds");
  }
  if (terms('.') > 1)
    return InvalidArgument("an index can have only one ellipsis");
  if (indexed > shape.size())
    return InvalidArgument("too many indices: ", indexed, " for shape ",
                           ShapeText(shape));

  Subscript result;
  const auto keep = [&](const Range& range) {
    result.selection.push_back(range);
    result.shape.push_back(range.count);
  };
  const auto keep_whole_until = [&](size_t end) {
    while (result.selection.size() < end)
      keep({0, 1, shape[result.selection.size()]});
  };
  size_t bound = 0;
  for (char kind : kinds) {
    const size_t axis = result.selection.size();
    if (kind == 'n') {
      result.shape.push_back(1);
    } else if (kind == '.') {
      keep_whole_until(axis + shape.size() - indexed);
    } else if (kind == 'i') {
      const int64_t dim = shape[axis],
                    index = bounds != nullptr ? (*bounds)[bound] : 0;
      if (bounds != nullptr && dim >= 0 && (index < -dim || index >= dim))
        return InvalidArgument("index ", index, " is out of bounds for axis ",
                               axis, " with size ", dim);
      result.selection.push_back(
          {index < 0 && dim >= 0 ? index + dim : index, 1, 1});
      bound += 1;
    } else {
      Range range{0, 1, -1};
      if (bounds != nullptr && shape[axis] >= 0) {
        TF_ASSIGN_OR_RETURN(
            range, ResolveSlice(shape[axis], (*bounds)[bound],
                                (*bounds)[bound + 1], (*bounds)[bound + 2]));
      }
      keep(range);
      bound += 3;
    }
  }
  keep_whole_until(shape.size());
  return result;
}

StatusOr<Subscript> ResolveSubscript(const Entry& entry, std::string_view kinds,
                                     absl::Span<const int64_t> bounds) {
  if (entry.pieces.empty()) TF_RETURN_IF_ERROR(entry.error);
  StatusOr<Subscript> subscript = ResolveSubscript(entry.shape, kinds, &bounds);
  TF_RETURN_IF_ERROR(About(entry, subscript.status()));
  TF_RETURN_IF_ERROR(CheckStored(entry, subscript->selection));
  return subscript;
}

}  // namespace ckpt
