#include "cc/io/read_ring.h"

#include <linux/io_uring.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace ckpt {
namespace {

// One call's queues. Making them costs less than one read from a disk, so no
// ring is kept, or shared with a thread or a forked child.
class Ring {
 public:
  explicit Ring(unsigned depth) {
    // Reads are then finished in Enter, and interrupt no thread. Linux has
    // these flags since 6.1, and older headers lack them.
    constexpr unsigned kSingleIssuer = 1 << 12, kDeferTaskRun = 1 << 13;
    for (const unsigned flags : {kSingleIssuer | kDeferTaskRun, 0u}) {
      layout_.flags = flags;
      ring_ = syscall(SYS_io_uring_setup, depth, &layout_);
      if (ring_ >= 0 || errno != EINVAL) break;
    }
    // Kernels with this feature also have IORING_OP_READ, and one mapping for
    // both queues.
    if (ring_ < 0 || !(layout_.features & IORING_FEAT_RW_CUR_POS)) return;
    queues_ = Map(queue_bytes(), IORING_OFF_SQ_RING);
    entries_ = Map(entry_bytes(), IORING_OFF_SQES);
  }
  Ring(const Ring&) = delete;
  ~Ring() {
    if (queues_ != nullptr) munmap(queues_, queue_bytes());
    if (entries_ != nullptr) munmap(entries_, entry_bytes());
    if (ring_ >= 0) close(ring_);
  }

  bool ready() const { return queues_ != nullptr && entries_ != nullptr; }

  void Add(int descriptor, const ReadRequest& request, uint64_t number) {
    const unsigned tail = Word(layout_.sq_off.tail),
                   slot = tail % layout_.sq_entries;
    io_uring_sqe& entry = reinterpret_cast<io_uring_sqe*>(entries_)[slot] = {};
    entry.opcode = IORING_OP_READ;
    entry.fd = descriptor;
    entry.off = request.offset;
    entry.addr = reinterpret_cast<uintptr_t>(request.out);
    entry.len = std::min<size_t>(request.size, 1 << 30);
    entry.user_data = number;
    (&Word(layout_.sq_off.array))[slot] = slot;
    __atomic_store_n(&Word(layout_.sq_off.tail), tail + 1, __ATOMIC_RELEASE);
  }

  // How many were submitted, or -1.
  long Enter(unsigned submit, unsigned wait_for) {
    return TEMP_FAILURE_RETRY(syscall(SYS_io_uring_enter, ring_, submit,
                                      wait_for, IORING_ENTER_GETEVENTS, nullptr,
                                      0));
  }

  // Calls done(number, bytes) for each read that has ended.
  template <typename Visitor>
  void Reap(Visitor done) {
    const auto* ends =
        reinterpret_cast<const io_uring_cqe*>(queues_ + layout_.cq_off.cqes);
    unsigned head = Word(layout_.cq_off.head);
    for (;
         head != __atomic_load_n(&Word(layout_.cq_off.tail), __ATOMIC_ACQUIRE);
         ++head)
      done(ends[head % layout_.cq_entries].user_data,
           ends[head % layout_.cq_entries].res);
    __atomic_store_n(&Word(layout_.cq_off.head), head, __ATOMIC_RELEASE);
  }

 private:
  size_t queue_bytes() const {
    return std::max(
        layout_.sq_off.array + layout_.sq_entries * sizeof(unsigned),
        layout_.cq_off.cqes + layout_.cq_entries * sizeof(io_uring_cqe));
  }
  size_t entry_bytes() const {
    return layout_.sq_entries * sizeof(io_uring_sqe);
  }
  unsigned& Word(unsigned offset) {
    return *reinterpret_cast<unsigned*>(queues_ + offset);
  }
  char* Map(size_t bytes, off_t offset) {
    void* at = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                    MAP_SHARED | MAP_POPULATE, ring_, offset);
    return at == MAP_FAILED ? nullptr : static_cast<char*>(at);
  }

  io_uring_params layout_{};
  int ring_ = -1;
  char* queues_ = nullptr;
  char* entries_ = nullptr;
};

}  // namespace

std::vector<ReadRequest> ReadThroughRing(
    int descriptor, absl::Span<const ReadRequest> requests) {
  // The disk starts on a batch only once all of it is prepared.
  constexpr size_t kDepth = 256, kBatch = 8;
  // Nothing may throw while the kernel still writes to the callers' memory.
  std::vector<ReadRequest> unserved;
  unserved.reserve(requests.size());
  Ring ring(kDepth);
  size_t submitted = 0, in_flight = 0;
  for (bool works = ring.ready();
       in_flight > 0 || (works && submitted < requests.size());) {
    const size_t adding = works ? std::min({kBatch, kDepth - in_flight,
                                            requests.size() - submitted})
                                : 0;
    for (size_t i = submitted; i < submitted + adding; ++i)
      ring.Add(descriptor, requests[i], i);
    const long taken =
        ring.Enter(adding, adding > 0 ? 0 : std::min(kBatch, in_flight));
    if (taken != static_cast<long>(adding)) works = false;
    if (taken < 0) sched_yield();
    submitted += std::max(taken, 0L);
    in_flight += std::max(taken, 0L);
    ring.Reap([&](uint64_t number, int64_t bytes) {
      --in_flight;
      if (bytes != static_cast<int64_t>(requests[number].size))
        unserved.push_back(requests[number]);
    });
  }
  unserved.insert(unserved.end(), requests.begin() + submitted, requests.end());
  return unserved;
}

}  // namespace ckpt
