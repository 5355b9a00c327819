// The libFuzzer entry. FUZZ_TARGET names the parser, and FUZZ_SCRATCH a
// directory.

#include <cstdint>
#include <cstdlib>

#include "cc/fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ckpt::RunTarget(std::getenv("FUZZ_TARGET"),
                  {reinterpret_cast<const char*>(data), size},
                  std::getenv("FUZZ_SCRATCH"), ckpt::Workers());
  return 0;
}
