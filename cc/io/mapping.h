#ifndef CC_IO_MAPPING_H_
#define CC_IO_MAPPING_H_

#include <atomic>
#include <cstddef>
#include <memory>

namespace ckpt {

// A whole file, mapped. Touching a page that the file has lost
// would end the process with SIGBUS. Here it turns the whole mapping into zeros
// and sets faulted(), so check that after reading. Thread-safe.
class Mapping {
 public:
  // Null where it fails, or where the process has too many.
  static std::unique_ptr<Mapping> Of(int descriptor, size_t size,
                                     bool writable = false);
  ~Mapping();

  char* data() const { return slot_.data; }
  size_t size() const { return slot_.size; }
  bool faulted() const { return slot_.faulted; }

  // Maps another file of the same size at the same address.
  bool SwitchTo(int descriptor);

  // Puts our handler of SIGBUS before any that the program has installed since.
  // Call it before a stretch of reads. It takes one system call.
  static void HandleBusErrors();

  // What the signal handler knows of one mapping.
  struct Slot {
    std::atomic<size_t> size;  // 0 while the slot is free.
    std::atomic<char*> data;
    std::atomic<bool> faulted;
    std::atomic<int> protection;
  };

 private:
  explicit Mapping(Slot& slot) : slot_(slot) {}

  Slot& slot_;
};

}  // namespace ckpt

#endif  // CC_IO_MAPPING_H_
