#ifndef CC_TABLE_MAPPED_PARTS_H_
#define CC_TABLE_MAPPED_PARTS_H_

#include "cc/catalog/entry.h"
#include "cc/table/key_index.h"

namespace ckpt {

// The tensors of a packed table's index, as bytes in memory. A mapped file
// opens in constant time. From any other, they are first copied to scratch
// files.
class MappedParts : public IndexStorage {
 public:
  // Other tools may write the same tensors in slices, or in another byte order.
  static bool CanMap(const Entry& part) {
    return part.pieces.empty() ||
           (part.pieces.size() == 1 && !part.pieces[0].big_endian);
  }
  // The `parts` outlive the result, or belong to `owner`.
  static StatusOr<std::shared_ptr<const MappedParts>> Of(
      std::vector<const Entry*> parts, std::shared_ptr<const void> owner,
      const Workers& workers);

  // Those of each part. Use them only inside Read.
  const std::vector<std::string_view>& bytes() const { return bytes_; }
  // Starts loading a stretch of one part into the page cache.
  void WillNeed(size_t part, uint64_t offset, uint64_t size) const;

  Status Read(const Workers& workers,
              absl::FunctionRef<Status()> read) const override {
    return in_place_.empty() ? read()
                             : Digest::ReadMapped(in_place_, workers, read);
  }
  void MapCachedPages() const override;
  Status Prefetch() const override;

 private:
  Status Add(const Entry& part, const Workers& workers);

  std::shared_ptr<const void> owner_;
  std::vector<const Entry*> parts_;
  std::vector<std::string_view> bytes_;
  // Null for an empty part.
  std::vector<FilePtr> files_;
  const File* mapped_file_ = nullptr;
  std::vector<const Digest*> in_place_;
};

}  // namespace ckpt

#endif  // CC_TABLE_MAPPED_PARTS_H_
