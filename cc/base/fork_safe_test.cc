#include "cc/base/fork_safe.h"

#include <sys/wait.h>
#include <unistd.h>

#include <future>
#include <thread>

#include "cc/testing/testing.h"

namespace ckpt {
namespace {

TEST("a forked child makes a value that its parent is still making") {
  Lazy<int> lazy;
  std::promise<void> started, forked;
  std::thread maker([&] {
    lazy.Get([&] {
          started.set_value();
          forked.get_future().wait();
          return 1;
        })
        .IgnoreError();
  });
  started.get_future().wait();
  const pid_t child = fork();
  if (child == 0) {
    alarm(10);
    _exit(**lazy.Get([] { return 2; }));
  }
  forked.set_value();
  maker.join();
  int status;
  waitpid(child, &status, 0);
  EXPECT(WEXITSTATUS(status) == 2);
  EXPECT(**lazy.Get([] { return 3; }) == 1);
}

TEST("a lazy value does not remember an error") {
  Lazy<int> lazy;
  EXPECT(!lazy.Get([] { return DataLoss("once"); }).ok());
  EXPECT(**lazy.Get([] { return 1; }) == 1);
}

}  // namespace

}  // namespace ckpt
