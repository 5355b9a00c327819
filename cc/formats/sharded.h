#ifndef CC_FORMATS_SHARDED_H_
#define CC_FORMATS_SHARDED_H_

#include "cc/formats/format.h"

namespace ckpt {

// Several files of one format, and a JSON index whose weight_map says which of
// them holds each tensor. The index is named like "model.ENDING.index.json".
class ShardedFormat : public Format {
 public:
  using ReadShard = StatusOr<Catalog> (*)(const FilePtr&);

  ShardedFormat(Traits traits, std::vector<std::string_view> endings,
                ReadShard read_shard)
      : Format(traits), endings_(std::move(endings)), read_shard_(read_shard) {}

  StatusOr<MainFile> NamedAs(const std::string& path) const override {
    return ListedAs(path);
  }
  MainFile ListedAs(const std::string& path) const override;
  bool IsPlausible(const std::string& path, FileOpener open) const override;
  std::vector<std::string> PartsOf(const std::string& path,
                                   FileOpener open) const override;
  StatusOr<Catalog> Open(const std::string& path, FileOpener open,
                         const Workers&) const override;

 private:
  const std::vector<std::string_view> endings_;
  const ReadShard read_shard_;
};

}  // namespace ckpt

#endif  // CC_FORMATS_SHARDED_H_
