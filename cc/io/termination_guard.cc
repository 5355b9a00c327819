#include "cc/io/termination_guard.h"

#include <signal.h>
#include <unistd.h>

#include <atomic>

#include "cc/base/fork_safe.h"

namespace ckpt {
namespace {

constexpr int kEndingSignals[] = {SIGTERM, SIGHUP, SIGINT};

std::atomic<pid_t> guarded_process{0};
std::atomic<int> waiting_signal{0};
int guards = 0;  // Under BriefMutex.

// The default action is back by the time that this runs.
void Postpone(int signal) {
  if (getpid() == guarded_process) {
    waiting_signal = signal;
  } else {
    raise(signal);  // A forked child has no writer to wait for.
  }
}

void SwapHandlers(sighandler_t from, sighandler_t to) {
  struct sigaction wanted = {}, found;
  wanted.sa_handler = to;
  wanted.sa_flags = SA_RESTART | SA_RESETHAND;
  for (const int signal : kEndingSignals) {
    if (sigaction(signal, nullptr, &found) == 0 && found.sa_handler == from)
      sigaction(signal, &wanted, nullptr);
  }
}

}  // namespace

TerminationGuard::TerminationGuard() {
  std::lock_guard lock(BriefMutex());
  if (guarded_process.exchange(getpid()) != getpid())
    guards = waiting_signal = 0;
  if (guards++ == 0) SwapHandlers(SIG_DFL, Postpone);
}

TerminationGuard::~TerminationGuard() {
  std::lock_guard lock(BriefMutex());
  if (--guards > 0) return;
  SwapHandlers(Postpone, SIG_DFL);
  if (const int signal = waiting_signal.exchange(0)) kill(getpid(), signal);
}

bool TerminationGuard::signalled() { return waiting_signal != 0; }

}  // namespace ckpt
