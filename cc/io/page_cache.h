#ifndef CC_IO_PAGE_CACHE_H_
#define CC_IO_PAGE_CACHE_H_

#include <cstdint>
#include <string_view>

#include "cc/io/file.h"

namespace ckpt {

// Whether so many bytes would take over the page cache: three quarters of the
// memory that the process may use, or else CKPT_CACHE_BYTES.
bool IsBeyondMemory(uint64_t bytes);

// The same file, whose large reads bypass the page cache.
FilePtr Uncached(FilePtr file);

// Maps the pages of `mapped` by reading a few bytes. It stops and returns
// false once it finds itself waiting for the disk.
bool TouchIfCached(std::string_view mapped);

// Maps what the page cache has of a whole tensor, so that its first readers
// need not.
void MapCachedPages(std::string_view mapped);

}  // namespace ckpt

#endif  // CC_IO_PAGE_CACHE_H_
