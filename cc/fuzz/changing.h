#ifndef CC_FUZZ_CHANGING_H_
#define CC_FUZZ_CHANGING_H_

#include <string>

#include "cc/base/status.h"
#include "cc/base/workers.h"

namespace ckpt {

// Both run readers beside a writer on `workers`, which needs three threads, and
// fail if one sees half of a change. They write files under `directory`.
Status ReloadUnderLoad(const std::string& directory, const Workers& workers);
Status TrainUnderLoad(const std::string& directory, const Workers& workers);

}  // namespace ckpt

#endif  // CC_FUZZ_CHANGING_H_
