#include "cc/formats/tensorflow/shard_names.h"

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"

namespace ckpt {

std::string ShardName::Path(int shard) const {
  return absl::StrFormat("%s-%05d-of-%05d", stem, shard, count);
}

bool ShardName::is_v2_data() const { return absl::EndsWith(stem, kDataSuffix); }

std::optional<ShardName> ParseShardName(std::string_view path) {
  if (path.size() < 15) return std::nullopt;
  const std::string_view tail = path.substr(path.size() - 15);
  int shard, count;
  if (!absl::SimpleAtoi(tail.substr(1, 5), &shard) ||
      !absl::SimpleAtoi(tail.substr(10), &count) || shard < 0 ||
      shard >= count ||
      tail != absl::StrFormat("-%05d-of-%05d", shard, count)) {
    return std::nullopt;
  }
  return ShardName{std::string(absl::StripSuffix(path, tail)), count};
}

std::string DataShardPath(std::string_view prefix, int shard, int num_shards) {
  return ShardName{absl::StrCat(prefix, kDataSuffix), num_shards}.Path(shard);
}

}  // namespace ckpt
