#include "cc/base/cast_loss.h"

#include <atomic>
#include <cmath>
#include <vector>

#include "absl/strings/str_join.h"
#include "cc/base/cast.h"
#include "cc/base/number_types.h"
#include "tensorflow/core/framework/types.h"
#include "tsl/platform/denormal.h"

namespace ckpt {

Status CastLoss::Add(DataType from, const void* in, DataType to,
                     const void* out, int64_t count, const Workers& workers) {
  using namespace tensorflow;
  if (to == DT_BOOL) return OkStatus();
  if (DataTypeIsComplex(from) && DataTypeIsComplex(to)) {
    const auto part = [](DataType dtype) {
      return dtype == DT_COMPLEX64 ? DT_FLOAT : DT_DOUBLE;
    };
    return Add(part(from), in, part(to), out, 2 * count, workers);
  }
  bool to_integer = false;
  VisitNumberType(to,
                  [&](auto zero) { to_integer = kIsInteger<decltype(zero)>; });
  constexpr int64_t kBlock = 8192;
  std::atomic<int64_t> all_overflowed{0}, all_vanished{0};
  TF_RETURN_IF_ERROR(workers.ForRanges(
      count, kBlock, [&](int64_t begin, int64_t end) -> Status {
        const tsl::port::ScopedDontFlushDenormal keep_subnormals;
        double before[kBlock], after[kBlock];
        TF_RETURN_IF_ERROR(
            Cast(from, static_cast<const char*>(in) + begin * ElementSize(from),
                 DT_DOUBLE, before, end - begin, Workers()));
        TF_RETURN_IF_ERROR(
            Cast(to, static_cast<const char*>(out) + begin * ElementSize(to),
                 DT_DOUBLE, after, end - begin, Workers()));
        int64_t large = 0, small = 0;
        for (int64_t i = 0; i < end - begin; ++i) {
          const double was = std::abs(before[i]), is = std::abs(after[i]);
          // Some narrow floats stop at their largest value, and some turn into
          // NaN.
          const bool overflow =
              to_integer ? !(std::abs(before[i] - after[i]) < 1)
                         : std::isfinite(was) && (!std::isfinite(is) ||
                                                  (was > 1 && is < 0.75 * was));
          large += overflow;
          small += !overflow && was != 0 && is == 0;
        }
        all_overflowed += large;
        all_vanished += small;
        return OkStatus();
      }));
  overflowed += all_overflowed;
  vanished += all_vanished;
  return OkStatus();
}

std::string CastLoss::Text() const {
  std::vector<std::string> parts;
  for (const auto& [count, fate] : {std::pair(overflowed, "overflowed"),
                                    std::pair(vanished, "vanished to zero")}) {
    if (count > 0)
      parts.push_back(
          absl::StrCat(count, count == 1 ? " value " : " values ", fate));
  }
  return absl::StrJoin(parts, " and ");
}

}  // namespace ckpt
