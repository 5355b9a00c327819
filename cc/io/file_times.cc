#include "cc/io/file_times.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "tensorflow/core/platform/fingerprint.h"

namespace ckpt {

uint64_t StampOf(const struct stat& info) {
  const int64_t fields[] = {static_cast<int64_t>(info.st_dev),
                            static_cast<int64_t>(info.st_ino), info.st_size,
                            Nanos(info.st_mtim), Nanos(info.st_ctim)};
  return tsl::Fingerprint64(
             {reinterpret_cast<const char*>(fields), sizeof fields}) |
         1;
}

void AwaitWriters(int descriptor) {
  // The kernel grants a lease only if nobody has the file open for writing. It
  // signals whoever is in a writer's way, and this signal does nothing.
  if (fcntl(descriptor, F_SETSIG, SIGURG) == 0 &&
      fcntl(descriptor, F_SETLEASE, F_RDLCK) == 0)
    return void(fcntl(descriptor, F_SETLEASE, F_UNLCK));
  // A write sets the time before it copies, and holds a lock that this takes.
  lseek(descriptor, 0, SEEK_DATA);
  // Only a write to a clean page is noted.
  fdatasync(descriptor);
}

bool AwaitLastingStamp(int descriptor) {
  constexpr int64_t kLongestTick = 20'000'000, kCoarsestTime = 2'000'000'000;
  struct stat info;
  struct statfs system;
  if (fstat(descriptor, &info) != 0 || fstatfs(descriptor, &system) != 0)
    return false;
  const auto age = [&] {
    timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return Nanos(now) - Nanos(info.st_ctim);
  };
  // Times in whole seconds are too coarse to wait for, and in an image of a
  // file system they are made up.
  if (info.st_ctim.tv_nsec == 0)
    return age() > kCoarsestTime && !(system.f_flags & ST_RDONLY);
  while (age() <= 0 && age() > -kLongestTick) usleep(500);
  // In memory, a write through a mapping may move no time at all.
  return age() > 0 && system.f_type != TMPFS_MAGIC;
}

}  // namespace ckpt
