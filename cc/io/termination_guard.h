#ifndef CC_IO_TERMINATION_GUARD_H_
#define CC_IO_TERMINATION_GUARD_H_

namespace ckpt {

// While one lives, a SIGTERM, SIGHUP or SIGINT that would end the process waits
// for the last guard, so that a writer can finish or remove its files. The same
// signal again ends it at once. A signal that has a handler is left alone.
class TerminationGuard {
 public:
  TerminationGuard();
  TerminationGuard(const TerminationGuard&) = delete;
  ~TerminationGuard();

  static bool signalled();
};

}  // namespace ckpt

#endif  // CC_IO_TERMINATION_GUARD_H_
