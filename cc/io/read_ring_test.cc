#include "cc/io/read_ring.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cc/testing/testing.h"

namespace ckpt {
namespace {

// For the calling thread, as a container's runtime does.
bool ForbidSystemCall(unsigned number) {
  sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program{std::size(steps), steps};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

bool KernelOffersRings() {
  io_uring_params layout{};
  const int ring = syscall(SYS_io_uring_setup, 1, &layout);
  return ring >= 0 && close(ring) == 0 &&
         (layout.features & IORING_FEAT_RW_CUR_POS);
}

TEST("a ring serves more reads from the disk than its queue holds") {
  constexpr size_t kPages = 700, kPage = 4096;
  std::string contents, expected;
  for (size_t page = 0; page < kPages; ++page) {
    contents.append(kPage, page % 251);
    expected.push_back(page % 251);
  }
  const int descriptor =
      open(WriteFile(NewDirectory() + "/f", contents).c_str(), O_RDONLY);
  fsync(descriptor);
  for (const int advice : {POSIX_FADV_DONTNEED, POSIX_FADV_RANDOM})
    posix_fadvise(descriptor, 0, 0, advice);
  std::string found(kPages, '?');
  std::vector<ReadRequest> requests;
  for (size_t page = 0; page < kPages; ++page)
    requests.push_back({page * kPage + page, 1, &found[page]});
  const size_t unserved = ReadThroughRing(descriptor, requests).size();
  close(descriptor);
  EXPECT(unserved == (KernelOffersRings() ? 0 : kPages));
  if (unserved == 0) EXPECT(found == expected);
}

TEST("many reads are right with io_uring, and where it is forbidden") {
  std::string contents;
  for (int i = 0; i < 3000; ++i) absl::StrAppend(&contents, 1000 + i);
  const FilePtr file = *OpenFile(WriteFile(NewDirectory() + "/f", contents));
  for (const unsigned forbidden :
       {SYS_reboot, SYS_io_uring_setup, SYS_io_uring_enter}) {
    std::string found(contents.size(), '?');
    std::vector<ReadRequest> requests;
    for (size_t at = 0; at < contents.size(); at += 4)
      requests.push_back({at, 4, &found[at]});
    std::thread([&] {
      EXPECT(ForbidSystemCall(forbidden));
      EXPECT(file->ReadMany(requests).ok());
      requests[7].offset = contents.size() - 1;
      char spare[4];
      requests[7].out = spare;
      EXPECT(absl::IsDataLoss(file->ReadMany(requests)));
    }).join();
    EXPECT(found == contents);
  }
}

}  // namespace
}  // namespace ckpt
