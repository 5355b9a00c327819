// Notices a file that is overwritten in place while it is open.
#ifndef CC_CATALOG_UNCHANGED_H_
#define CC_CATALOG_UNCHANGED_H_

#include <optional>

#include "cc/base/workers.h"
#include "cc/catalog/entry.h"

namespace ckpt {

// Runs `read`, which reads from `piece`, and succeeds only if it saw the bytes
// that the piece had when it was opened. It may run more than once. After a
// change to the file, the first call reads the whole piece for its checksum.
Status ReadUnchanged(const Piece& piece, const Workers& workers,
                     absl::FunctionRef<Status()> read);

// The same for pieces of one file, which `read` reads straight from its
// mapping.
Status ReadMappedUnchanged(absl::Span<const Piece* const> pieces,
                           const Workers& workers,
                           absl::FunctionRef<Status()> read);

// The file's revision, if the piece is already known to be unchanged in it.
std::optional<Revision> UnchangedRevision(const Piece& piece);

}  // namespace ckpt

#endif  // CC_CATALOG_UNCHANGED_H_
