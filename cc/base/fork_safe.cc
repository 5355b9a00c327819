#include "cc/base/fork_safe.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

namespace ckpt {
namespace {

std::mutex brief_mutex;

const int kForkHandlers =
    pthread_atfork([] { brief_mutex.lock(); }, [] { brief_mutex.unlock(); },
                   [] { brief_mutex.unlock(); });

}  // namespace

std::mutex& BriefMutex() { return brief_mutex; }

void Turn::lock() {
  Take([] { return OkStatus(); }).IgnoreError();
}

Status Turn::Take(absl::FunctionRef<Status()> stop) {
  const int32_t process = getpid();
  const timespec patience = {0, 50'000'000};
  while (holder_.exchange(process) == process) {
    syscall(SYS_futex, &holder_, FUTEX_WAIT_PRIVATE, process, &patience);
    TF_RETURN_IF_ERROR(stop());
  }
  return OkStatus();
}

void Turn::unlock() {
  holder_ = 0;
  syscall(SYS_futex, &holder_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

}  // namespace ckpt
