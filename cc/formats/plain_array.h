// A tensor that is stored as one run of elements of a fixed size.
#ifndef CC_FORMATS_PLAIN_ARRAY_H_
#define CC_FORMATS_PLAIN_ARRAY_H_

#include <functional>

#include "cc/catalog/entry.h"
#include "cc/catalog/string_layout.h"
#include "cc/io/zip.h"

namespace ckpt {

// How NumPy and HDF5 store an element.
struct ElementCoding {
  DataType dtype;
  uint64_t size;
  bool big_endian = false;
  // Strings have a fixed size, and are padded with zeros. These are UTF-32.
  bool wide_text = false;
};

// Makes `bytes` the one piece of an entry whose type and shape are set.
Status PlaceArray(Entry& entry, const ElementCoding& coding, bool column_major,
                  const FileRange& bytes);

// The same for `size` bytes that take work to get, which the first read does.
Status PlaceArrayLater(Entry& entry, const ElementCoding& coding,
                       bool column_major, uint64_t size,
                       std::function<StatusOr<FileRange>(const Workers&)> get);

// The same for strings that `add` gives in stored order. They stay in memory.
Status PlaceStringsLater(
    Entry& entry, bool column_major, uint64_t size,
    std::function<Status(StringsEncoder&, const Workers&)> add);

// Visits `bytes` as elements of `size`, and then fails if they were wrong.
Status VisitElements(const FileRange& bytes, uint64_t size,
                     const Workers& workers,
                     absl::FunctionRef<Status(std::string_view)> visit);

}  // namespace ckpt

#endif  // CC_FORMATS_PLAIN_ARRAY_H_
