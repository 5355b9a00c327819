#include "cc/io/mapping.h"

#include <signal.h>
#include <sys/mman.h>

#include <cstdint>

namespace ckpt {
namespace {

// A quarter of the default vm.max_map_count.
Mapping::Slot mapping_slots[16384];
struct sigaction earlier_bus_action;

void OnBusError(int signal, siginfo_t* info, void* context) {
  const auto address = reinterpret_cast<uintptr_t>(info->si_addr);
  for (Mapping::Slot& slot : mapping_slots) {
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
  if (earlier_bus_action.sa_flags & SA_SIGINFO)
    return earlier_bus_action.sa_sigaction(signal, info, context);
  sigaction(SIGBUS, &earlier_bus_action, nullptr);
  raise(SIGBUS);
}

void HandleBusErrors() {
  static std::atomic<bool> installed{false};
  if (installed.exchange(true)) return;
  struct sigaction action = {};
  action.sa_sigaction = OnBusError;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, &earlier_bus_action);
}

}  // namespace

std::unique_ptr<Mapping> Mapping::Of(int descriptor, size_t size,
                                     bool writable) {
  if (size == 0) return nullptr;
  HandleBusErrors();
  for (Slot& slot : mapping_slots) {
    if (size_t free = 0;
        slot.size != 0 || !slot.size.compare_exchange_strong(free, size))
      continue;
    std::unique_ptr<Mapping> mapping(new Mapping(slot));
    slot.protection = PROT_READ | (writable ? PROT_WRITE : 0);
    void* data =
        mmap(nullptr, size, slot.protection, MAP_SHARED, descriptor, 0);
    if (data == MAP_FAILED) return nullptr;
    // Otherwise each cold row drags in megabytes around it.
    madvise(data, size, MADV_RANDOM);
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
