#include "cc/io/read_ring.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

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
