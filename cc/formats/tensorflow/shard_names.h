#ifndef CC_FORMATS_TENSORFLOW_SHARD_NAMES_H_
#define CC_FORMATS_TENSORFLOW_SHARD_NAMES_H_

#include <optional>
#include <string>
#include <string_view>

namespace ckpt {

// A V2 checkpoint's files are its prefix and one of these.
inline constexpr std::string_view kIndexSuffix = ".index";
inline constexpr std::string_view kDataSuffix = ".data";

// The files "stem-NNNNN-of-NNNNN".
struct ShardName {
  std::string Path(int shard) const;
  bool is_v2_data() const;

  std::string stem;
  int count;
};

std::optional<ShardName> ParseShardName(std::string_view path);

// A data file of a V2 checkpoint.
std::string DataShardPath(std::string_view prefix, int shard, int num_shards);

}  // namespace ckpt

#endif  // CC_FORMATS_TENSORFLOW_SHARD_NAMES_H_
