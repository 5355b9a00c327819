// How far the status of a local file can stand for its bytes.
#ifndef CC_IO_FILE_TIMES_H_
#define CC_IO_FILE_TIMES_H_

#include <sys/stat.h>

#include <cstdint>

namespace ckpt {

inline int64_t Nanos(const timespec& time) {
  return static_cast<uint64_t>(time.tv_sec) * 1000000000 + time.tv_nsec;
}

// As Revision::stamp. No program can set the time of the last change of status.
uint64_t StampOf(const struct stat& info);

// Waits for a write that is under way, and makes the next write through a
// mapping that is already open move the file's times.
void AwaitWriters(int descriptor);

// Waits, for a tick of the kernel's clock at most, until any write would change
// the file's stamp. False if that cannot be had.
bool AwaitLastingStamp(int descriptor);

}  // namespace ckpt

#endif  // CC_IO_FILE_TIMES_H_
