#include "cc/io/mapping.h"

#include <signal.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>

// A process has one handler of SIGBUS, but may load both of our libraries. The
// dynamic linker gives them one copy of an inline variable that both export.
// Another layout needs another name, here and in bazel/*.lds.
struct CkptMappings {
  // A quarter of the default vm.max_map_count.
  ckpt::Mapping::Slot slots[16384];
  std::atomic<void (*)(int, siginfo_t*, void*)> handler;
  // The actions that ours has taken the place of, the latest last.
  struct sigaction displaced[8];
  std::atomic<int> displaced_count;
};
inline CkptMappings ckpt_mappings_1;

namespace ckpt {
namespace {

// Gives a signal that is not ours the course that it would have had without us.
void PassOn(int signal, siginfo_t* info, void* context) {
  CkptMappings& shared = ckpt_mappings_1;
  // A later action may hand the signal back, and then it is the next one's
  // turn.
  const int count = shared.displaced_count;
  if (count > 1) shared.displaced_count = count - 1;
  const struct sigaction& next = shared.displaced[std::max(count, 1) - 1];
  if (count == 1 && (next.sa_flags & SA_SIGINFO))
    return next.sa_sigaction(signal, info, context);
  sigaction(SIGBUS, &next, nullptr);
  // A fault comes again by itself.
  if (info->si_code <= 0) raise(SIGBUS);
}

void OnBusError(int signal, siginfo_t* info, void* context) {
  const auto address = reinterpret_cast<uintptr_t>(info->si_addr);
  for (Mapping::Slot& slot : ckpt_mappings_1.slots) {
    char* data = slot.data;
    if (info->si_code <= 0 || data == nullptr ||
        address - reinterpret_cast<uintptr_t>(data) >= slot.size)
      continue;
    slot.faulted = true;
    if (mmap(data, slot.size, slot.protection,
             MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1,
             0) != MAP_FAILED)
      return;
  }
  PassOn(signal, info, context);
}

bool MapAt(void* address, const Mapping::Slot& slot, int descriptor,
           void*& data) {
  data = mmap(address, slot.size, slot.protection,
              MAP_SHARED | (address != nullptr ? MAP_FIXED : 0), descriptor, 0);
  // Otherwise each cold row drags in megabytes around it.
  if (data != MAP_FAILED) madvise(data, slot.size, MADV_RANDOM);
  return data != MAP_FAILED;
}

}  // namespace

void Mapping::HandleBusErrors() {
  CkptMappings& shared = ckpt_mappings_1;
  if (decltype(&OnBusError) none = nullptr; shared.handler == nullptr)
    shared.handler.compare_exchange_strong(none, OnBusError);
  struct sigaction ours = {}, found;
  ours.sa_sigaction = shared.handler;
  ours.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, nullptr, &found);
  if (found.sa_sigaction == ours.sa_sigaction) return;
  // Of threads that race here, one finds the other action.
  sigaction(SIGBUS, &ours, &found);
  if (found.sa_sigaction == ours.sa_sigaction) return;
  const int place =
      std::min<int>(shared.displaced_count, std::size(shared.displaced) - 1);
  shared.displaced[place] = found;
  shared.displaced_count = place + 1;
}

bool Mapping::SwitchTo(int descriptor) {
  void* same;
  return MapAt(data(), slot_, descriptor, same);
}

std::unique_ptr<Mapping> Mapping::Of(int descriptor, size_t size,
                                     bool writable) {
  if (size == 0) return nullptr;
  HandleBusErrors();
  for (Slot& slot : ckpt_mappings_1.slots) {
    if (size_t free = 0;
        slot.size != 0 || !slot.size.compare_exchange_strong(free, size))
      continue;
    std::unique_ptr<Mapping> mapping(new Mapping(slot));
    slot.protection = PROT_READ | (writable ? PROT_WRITE : 0);
    void* data;
    if (!MapAt(nullptr, slot, descriptor, data)) return nullptr;
    slot.faulted = false;
    slot.data = static_cast<char*>(data);
    return mapping;
  }
  return nullptr;
}

Mapping::~Mapping() {
  if (char* data = slot_.data.exchange(nullptr)) munmap(data, slot_.size);
  slot_.size = 0;
}

}  // namespace ckpt
