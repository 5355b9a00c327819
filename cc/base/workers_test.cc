#include "cc/base/workers.h"

#include <new>

#include "cc/testing/testing.h"

namespace ckpt {
namespace {

TEST("the lowest failing task gives the error, on any number of threads") {
  for (int threads : {1, 4}) {
    const Status status =
        ThreadWorkers(threads).ForEach(1000, [](int64_t task) {
          return task % 100 == 37 ? DataLoss("task ", task) : OkStatus();
        });
    EXPECT(status == DataLoss("task 37"));
  }
}

TEST("shrinking ranges cover each item once, and end in short ones") {
  const Workers alone(2, [](std::function<void()>) {});
  for (const int64_t size : {0, 1, 10, 11, 1000}) {
    std::vector<int64_t> lengths;
    int64_t covered = 0;
    ASSERT_OK(
        alone.ForShrinkingRanges(size, 10, [&](int64_t begin, int64_t end) {
          EXPECT(begin == std::exchange(covered, end));
          lengths.push_back(end - begin);
          return OkStatus();
        }));
    EXPECT(covered == size);
    EXPECT(std::is_sorted(lengths.rbegin(), lengths.rend()));
    if (size == 1000) EXPECT((lengths[0] == 80 && lengths.back() <= 10));
  }
}

TEST("a loop ends though no helper ever starts") {
  std::vector<std::function<void()>> queued;
  const Workers busy(4, [&](std::function<void()> work) {
    queued.push_back(std::move(work));
  });
  int64_t sum = 0;
  ASSERT_OK(busy.ForRanges(10, 3, [&](int64_t begin, int64_t end) {
    for (; begin < end; ++begin) sum += begin;
    return OkStatus();
  }));
  for (const auto& late : queued) late();
  EXPECT(sum == 45);
}

TEST("a helper that does not start is replaced once") {
  int asked = 0, done = 0, done_by_second = 0;
  const Workers late(2, [&](std::function<void()> work) {
    if (++asked != 2) return;
    const int before = done;
    work();
    done_by_second = done - before;
  });
  ASSERT_OK(late.ForEach(10, [&](int64_t) {
    ++done;
    return OkStatus();
  }));
  EXPECT(asked == 2);
  EXPECT(done == 10);
  EXPECT(done_by_second == 8);
}

TEST("a loop ends though there is no memory to ask for a helper") {
  const Workers full(3, [](std::function<void()>) { throw std::bad_alloc(); });
  int done = 0;
  ASSERT_OK(full.ForEach(10, [&](int64_t) {
    ++done;
    return OkStatus();
  }));
  EXPECT(done == 10);
}

TEST("running out of memory in a task is an error") {
  EXPECT(absl::IsResourceExhausted(ThreadWorkers(2).ForEach(
      8, [](int64_t) -> Status { throw std::bad_alloc(); })));
}

}  // namespace
}  // namespace ckpt
