#ifndef CC_IO_READ_RING_H_
#define CC_IO_READ_RING_H_

#include <vector>

#include "absl/types/span.h"
#include "cc/io/file.h"

namespace ckpt {

// Gives the requests to the kernel through io_uring, hundreds at a time.
// Returns those that it could not serve in full, which is all of them where
// io_uring is missing or forbidden.
std::vector<ReadRequest> ReadThroughRing(
    int descriptor, absl::Span<const ReadRequest> requests);

}  // namespace ckpt

#endif  // CC_IO_READ_RING_H_
