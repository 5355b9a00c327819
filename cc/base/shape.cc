#include "cc/base/shape.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace ckpt {

int64_t NumElements(absl::Span<const int64_t> shape) {
  int64_t count = 1;
  for (int64_t dim : shape) count *= dim;
  return count;
}

std::string ShapeText(absl::Span<const int64_t> shape) {
  const auto append = [](std::string* out, int64_t dim) {
    *out += dim < 0 ? "?" : absl::StrCat(dim);
  };
  return absl::StrCat("[", absl::StrJoin(shape, ", ", append), "]");
}

}  // namespace ckpt
