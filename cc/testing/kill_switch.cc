// A library for LD_PRELOAD, which signals its process just before one of the
// calls that change a directory or make it durable. Those are the steps of a
// commit, and each is logged to standard error while the switch is set.

#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

namespace {

int steps_left = -1;
int signal_to_send = 0;
bool plain = false;

template <typename... Args>
int Next(const char* name, Args... args) {
  return reinterpret_cast<int (*)(Args...)>(dlsym(RTLD_NEXT, name))(args...);
}

template <typename... Args>
int Step(const char* name, Args... args) {
  if (steps_left >= 0) {
    dprintf(STDERR_FILENO, "step %s\n", name);
    if (signal_to_send == SIGSTOP || steps_left-- == 0) raise(signal_to_send);
  }
  return Next(name, args...);
}

int Unsupported() {
  errno = EOPNOTSUPP;
  return -1;
}

}  // namespace

extern "C" {

// SIGSTOP comes at every step. A `plain` file system has neither unnamed files
// nor links.
void kill_switch_set(int step, int signal, bool plain_file_system) {
  steps_left = step;
  signal_to_send = signal;
  plain = plain_file_system;
}

int fsync(int descriptor) { return Step("fsync", descriptor); }
int unlink(const char* path) { return Step("unlink", path); }
int unlinkat(int at, const char* path, int flags) {
  return Step("unlinkat", at, path, flags);
}
int remove(const char* path) { return Step("remove", path); }
int rmdir(const char* path) { return Step("rmdir", path); }
int mkdir(const char* path, mode_t mode) { return Step("mkdir", path, mode); }
int symlink(const char* to, const char* path) {
  return plain ? Unsupported() : Step("symlink", to, path);
}
int rename(const char* from, const char* to) {
  return Step("rename", from, to);
}

int linkat(int from_at, const char* from, int to_at, const char* to,
           int flags) {
  return plain ? Unsupported()
               : Step("linkat", from_at, from, to_at, to, flags);
}

int kill_switch_open(const char* path, int flags, mode_t mode) asm("open");
int kill_switch_open(const char* path, int flags, mode_t mode) {
  return plain && (flags & O_TMPFILE) == O_TMPFILE
             ? Unsupported()
             : Next("open", path, flags, mode);
}
}
