// A tensor that is stored as one run of elements of a fixed size.
#ifndef CC_FORMATS_PLAIN_ARRAY_H_
#define CC_FORMATS_PLAIN_ARRAY_H_

#include <functional>

#include "cc/catalog/entry.h"
#include "cc/catalog/string_layout.h"
#include "cc/io/zip.h"

namespace ckpt {

// How NumPy, HDF5 and PyTorch store an element.
struct ElementCoding {
  DataType dtype;
  uint64_t size;
  bool big_endian = false;
  // Strings have a fixed size, and are padded with zeros. These are UTF-32.
  bool wide_text = false;
  // Whether anything may follow a string's first zero, as in C.
  bool ends_at_nul = false;
};

// Makes `bytes` the one piece of an entry whose type and shape are set.
Status PlaceArray(Entry& entry, const ElementCoding& coding,
                  const Strides& strides, const FileRange& bytes);

// The same for some bytes of an archive's member. The first read inflates it.
Status PlaceMemberArray(Entry& entry, const ElementCoding& coding,
                        const Strides& strides,
                        std::shared_ptr<const ZipMember> member,
                        uint64_t offset, uint64_t size);

// The same for strings that `add` gives in stored order. They stay in memory.
Status PlaceStringsLater(
    Entry& entry, const Strides& strides, uint64_t size,
    std::function<Status(StringsEncoder&, const Workers&)> add);

// Visits `bytes` as elements of `size`, and then fails if they were wrong.
Status VisitElements(const FileRange& bytes, uint64_t size,
                     const Workers& workers,
                     absl::FunctionRef<Status(std::string_view)> visit);

}  // namespace ckpt

#endif  // CC_FORMATS_PLAIN_ARRAY_H_
