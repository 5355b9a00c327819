#ifndef CC_CATALOG_ENTRY_H_
#define CC_CATALOG_ENTRY_H_

// One tensor as every format describes it, and as the planner reads it.

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "cc/base/dtypes.h"
#include "cc/base/shape.h"
#include "cc/base/workers.h"
#include "cc/io/file.h"
#include "cc/io/page_cache.h"

namespace ckpt {

class StringLayout;

struct Entry;
struct Overlay;
struct PackedLayout;
struct Piece;
struct ZipMember;

// Gives the data of a piece that is not stored as plain bytes. Thread-safe.
class Decoder {
 public:
  virtual ~Decoder() = default;

  // The same box in memory, already verified. `partial` says that the caller
  // wants only some of it, and may come back for more.
  virtual StatusOr<std::shared_ptr<const Piece>> Decode(
      bool partial, const Workers& workers) = 0;
};

// A piece's digest, from its first use on.
struct DigestLink : std::atomic<const Digest*> {
  DigestLink(const Digest* digest = nullptr) : atomic(digest) {}
  DigestLink(const DigestLink& other) noexcept : atomic(other.load()) {}
  void operator=(const DigestLink& other) noexcept { store(other.load()); }
};

// How many elements apart the neighbours on each axis are stored. They may be
// 0, or overlap. Null stands for row-major order without gaps.
using Strides = std::shared_ptr<const Dims>;

// Takes strides of at least 0.
Strides StridesUnlessRowMajor(const Dims& extent, Dims strides);
// With the first axis varying fastest, as in Fortran.
Strides ColumnMajor(const Dims& extent);
// From the first element to the last, or UINT64_MAX if that is more.
uint64_t ElementsSpanned(const Dims& extent, const Strides& strides);

// A box of a tensor, stored in one range of a file. Strings and
// variants are laid out as in a V2 bundle.
struct Piece {
  Dims start;
  Dims extent;

  FilePtr file;
  uint64_t offset = 0;
  uint64_t size = 0;
  bool big_endian = false;
  Strides strides;
  // Unmasked. Absent where the format has none for the planner to check.
  std::optional<uint32_t> crc;
  // For strings; set by Validate.
  std::shared_ptr<StringLayout> strings;

  // Set instead of the storage fields where the data must first be decoded.
  std::shared_ptr<Decoder> decoder;

  // For DigestOf. A format sets it only where it covers more than the piece.
  mutable DigestLink digest;
};

// The rows of a vector or a matrix that is computed from other tensors.
// Thread-safe.
class DerivedRows {
 public:
  virtual ~DerivedRows() = default;

  // As RowSource::Gather.
  virtual Status Gather(absl::Span<const int64_t> ids, void* out,
                        const Workers& workers) const = 0;
  // Those tensors.
  virtual std::vector<const Entry*> sources() const = 0;
  // Stands for their contents in a fingerprint.
  virtual uint64_t identity() const = 0;
  // As OverlayOf, in cc/read/overlay.h.
  virtual std::shared_ptr<const Overlay> overlay() const = 0;
};

// Other machines that read the same rows, and so spare this one. Thread-safe.
class RowsElsewhere {
 public:
  virtual ~RowsElsewhere() = default;

  // Has them open and check the tensor now.
  virtual Status Open(const Workers& workers) const = 0;
  // As RowSource::Gather.
  virtual Status Gather(absl::Span<const int64_t> ids, void* out,
                        const Workers& workers) const = 0;
};

struct Entry {
  std::string name;
  DataType dtype = tensorflow::DT_INVALID;
  Dims shape;
  // Whether row i is taken from piece i % n, as TF1's "mod" partitioning does.
  bool interleaved = false;
  // If not 0, the tensor is float32, and decoded from the rows of `codes`,
  // whose piece it shares. The catalog owns that entry.
  uint8_t quantized_bits = 0;
  const Entry* codes = nullptr;
  // For the values of a packed table with a search index: that table.
  const PackedLayout* indexed = nullptr;
  // Set instead of any pieces.
  std::shared_ptr<const DerivedRows> derived;
  // If set, gathers and searches go there. Slices and passes still read here.
  std::shared_ptr<const RowsElsewhere> elsewhere;
  // The member of an archive that it lies in, if any. The catalog owns it.
  const ZipMember* member = nullptr;
  // None is empty, they tile the tensor, and they ascend by first row.
  absl::InlinedVector<Piece, 1> pieces;
  // The longest extent of any piece on each axis. Set where there are several.
  std::shared_ptr<const Dims> longest;
  // Why the tensor cannot be read. If even its type and shape are unknown,
  // `dtype` is DT_INVALID. If only some slices are missing, `pieces` has the
  // others.
  Status error;
  // The checkpoint's path, for messages.
  std::string_view source;
};

// Also where it is row-major.
Dims StridesOf(const Piece& piece);

// Elements in one index of the first axis.
inline int64_t RowElements(const Entry& entry) {
  return NumElements(absl::MakeConstSpan(entry.shape).subspan(1));
}

// Visits, in order, the pieces that may touch the box from `low` to `high`,
// inclusive. It finds them by bisection.
Status VisitPiecesNear(const Entry& entry, const Dims& low, const Dims& high,
                       absl::FunctionRef<Status(const Piece&)> visit);

// Bytes of its numbers, or of its strings or variants as they are stored.
int64_t StoredBytes(const Entry& entry);

// Bytes that the tensor takes in memory, with the text of strings.
int64_t ApproximateBytes(const Entry& entry);

inline bool IsRemote(const Entry& entry) {
  return !entry.pieces.empty() && entry.pieces[0].file &&
         entry.pieces[0].file->remote();
}

// Whether a pass over it would push everything else out of the page cache.
inline bool IsBeyondMemory(const Entry& entry) {
  return IsBeyondMemory(StoredBytes(entry));
}

// Checks that the tensor can be read as `dtype`: its own, or number to number.
Status CheckCastable(const Entry& entry, DataType dtype);

// `tensor "name" in "path"`.
std::string Describe(const Entry& entry);

// Names the tensor in an error.
inline Status About(const Entry& entry, const Status& status) {
  return status.ok() ? status : WithContext(status, Describe(entry));
}

}  // namespace ckpt

#endif  // CC_CATALOG_ENTRY_H_
