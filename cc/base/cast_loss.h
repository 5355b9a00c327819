#ifndef CC_BASE_CAST_LOSS_H_
#define CC_BASE_CAST_LOSS_H_

#include <cstdint>
#include <string>

#include "cc/base/dtypes.h"
#include "cc/base/workers.h"

namespace ckpt {

// Counts the values that casts have ruined, as opposed to rounded.
struct CastLoss {
  // Takes the arguments of a call of Cast that has succeeded.
  Status Add(DataType from, const void* in, DataType to, const void* out,
             int64_t count, const Workers& workers);

  // Such as "2 values overflowed". Empty where nothing was lost.
  std::string Text() const;

  int64_t overflowed = 0;
  // Were not zero, and are now.
  int64_t vanished = 0;
};

}  // namespace ckpt

#endif  // CC_BASE_CAST_LOSS_H_
