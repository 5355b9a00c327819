#ifndef CC_FORMATS_HDF5_HDF5_FILE_H_
#define CC_FORMATS_HDF5_HDF5_FILE_H_

#include <map>
#include <string>
#include <vector>

#include "cc/base/fields.h"
#include "cc/formats/plain_array.h"

namespace ckpt {

inline constexpr std::string_view kHdf5Magic = "\x89HDF\r\n\x1a\n";
inline constexpr uint64_t kNoAddress = UINT64_MAX;

// Unimplemented, with a way to copy the dataset into a file that we read.
Status Hdf5Lacks(std::string_view what);

// One record of an object's header.
struct Hdf5Message {
  enum Type {
    kDataspace = 1,
    kLinkInfo = 2,
    kDatatype = 3,
    kLink = 6,
    kExternalFiles = 7,
    kLayout = 8,
    kAttribute = 12,
    kContinuation = 16,
    kSymbolTable = 17
  };

  uint64_t type;
  bool shared;
  // Where `body` lies.
  uint64_t address;
  std::string body;
};

// A name in a group. A soft or external link has no address.
struct Hdf5Link {
  std::string name;
  uint64_t address;
};

// The structures of an HDF5 file as Keras writes one: superblock 0 or 1,
// version 1 object headers, and symbol tables. Not thread-safe.
class Hdf5File {
 public:
  explicit Hdf5File(FileRange bytes)
      : bytes_(std::move(bytes)), budget_(32 * bytes_.size + (1 << 20)) {}

  // The address of the root group.
  StatusOr<uint64_t> Root();
  StatusOr<std::vector<Hdf5Message>> Header(uint64_t address);
  // Absent if the object is not a group.
  StatusOr<std::optional<std::vector<Hdf5Link>>> Links(
      const std::vector<Hdf5Message>& header);
  // The text that an element of variable length points to.
  StatusOr<std::string_view> HeapText(std::string_view element);

  StatusOr<FileRange> Range(uint64_t address, uint64_t size) const;
  const FileRange& bytes() const { return bytes_; }

  // All work counts against a multiple of the file's size, which ends any loop.
  Status Spend(uint64_t bytes);
  bool exhausted() const { return budget_ == 0; }

 private:
  StatusOr<std::string> Read(uint64_t address, uint64_t size,
                             std::string_view magic = "");
  Status AddSymbols(uint64_t node, uint64_t level, std::string_view names,
                    std::vector<Hdf5Link>& links);

  const FileRange bytes_;
  uint64_t budget_;
  // The objects of the global heap that was used last.
  uint64_t heap_address_ = kNoAddress;
  std::map<uint64_t, std::string> heap_;
};

}  // namespace ckpt

#endif  // CC_FORMATS_HDF5_HDF5_FILE_H_
