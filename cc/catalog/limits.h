#ifndef CC_CATALOG_LIMITS_H_
#define CC_CATALOG_LIMITS_H_

#include <cstdint>

namespace ckpt {

// Far above real use. docs/formats.md lists them for users.
inline constexpr uint64_t kMaxCatalogBytes = uint64_t{1} << 30;
inline constexpr uint64_t kMaxJsonBytes = 100'000'000;
inline constexpr int64_t kMaxEntries = 5'000'000;
// Of JSON or a pickle.
inline constexpr int64_t kMaxValues = 16'000'000;
inline constexpr int kMaxDepth = 100;
inline constexpr int kMaxRank = 64;
inline constexpr int kMaxShards = 99'999;

}  // namespace ckpt

#endif  // CC_CATALOG_LIMITS_H_
