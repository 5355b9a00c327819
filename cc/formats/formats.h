#ifndef CC_FORMATS_FORMATS_H_
#define CC_FORMATS_FORMATS_H_

// Each format only turns its metadata into an Catalog. Damage to one tensor is
// recorded in its entry; only damage to the metadata as a whole is returned.

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "cc/catalog/catalog.h"

namespace ckpt {

// Opens the data file with a given number, or name.
using OpenShard =
    absl::FunctionRef<StatusOr<FilePtr>(int shard, int num_shards)>;
using OpenSibling =
    absl::FunctionRef<StatusOr<FilePtr>(const std::string& name)>;

// A V2 checkpoint, from its `.index` file.
StatusOr<Catalog> ReadBundle(const File& index, OpenShard open_shard);

// A V1 checkpoint, from all its shards.
StatusOr<Catalog> ReadV1(const std::vector<FilePtr>& shards);

StatusOr<Catalog> ReadSafetensors(const FilePtr& file);

// Sharded safetensors, from the `.safetensors.index.json` file.
StatusOr<Catalog> ReadShardedSafetensors(const File& json,
                                         OpenSibling open_sibling);

// The files that such an index names, without opening them.
StatusOr<std::vector<std::string>> SafetensorsShardNames(const File& json);

}  // namespace ckpt

#endif  // CC_FORMATS_FORMATS_H_
