#ifndef CC_TESTING_TEST_FILE_SYSTEM_H_
#define CC_TESTING_TEST_FILE_SYSTEM_H_

// A TensorFlow file system for tests. "testfs:///a/b" is the local file /a/b,
// behind requests that are counted, and that can be slow or fail. The kinds of
// request are "stat", "list", "open", "read", "create", "write", "close",
// "rename", "delete" and "mkdir". These controls are thread-safe, and have C
// names for Python's ctypes.

#include <cstdint>

extern "C" {

// Forgets the latency, the faults and the counts.
void testfs_reset();

void testfs_set_latency(int64_t microseconds);

// Of the requests of this kind whose path holds `path_part`, lets `after` pass,
// and fails the next `times` with an absl::StatusCode. An empty kind means any.
// With code 0, a read returns half of its bytes and no error.
void testfs_fail(const char* kind, const char* path_part, int code,
                 int64_t after, int64_t times);

// Requests of a kind; or "bytes_read", "bytes_written" or "most_at_once".
int64_t testfs_count(const char* name);
}

#endif  // CC_TESTING_TEST_FILE_SYSTEM_H_
