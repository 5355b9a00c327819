// What torch.save writes: a zip archive with one folder. There data.pkl
// describes the saved object, and data/KEY holds the bytes of each storage. A
// tensor is a view of a storage.
#ifndef CC_FORMATS_PYTORCH_TORCH_ARCHIVE_H_
#define CC_FORMATS_PYTORCH_TORCH_ARCHIVE_H_

#include <map>

#include "cc/catalog/catalog.h"
#include "cc/formats/pytorch/pickle.h"

namespace ckpt {

class TorchArchive {
 public:
  static StatusOr<TorchArchive> Open(const FilePtr& file);

  // Has no entries yet.
  Catalog NewCatalog() const;
  StatusOr<std::string> ReadPickleBytes() const { return Read("data.pkl"); }

  // Whether the value stands for a tensor of any kind.
  static bool IsTensor(const Pickled& value);
  // Fills in the entry for such a value.
  Status Place(const Pickled& tensor, Entry& entry) const;

 private:
  StatusOr<std::shared_ptr<const ZipMember>> Member(
      std::string_view name) const;
  StatusOr<std::string> Read(std::string_view name) const;
  Status PlaceView(const Pickled& arguments, std::string_view type,
                   Entry& entry) const;

  FilePtr file_;
  ZipMembers members_;
  // By their names within the folder.
  std::map<std::string_view, std::shared_ptr<const ZipMember>> named_;
  bool has_checksums_;
  bool big_endian_ = false;
};

}  // namespace ckpt

#endif  // CC_FORMATS_PYTORCH_TORCH_ARCHIVE_H_
