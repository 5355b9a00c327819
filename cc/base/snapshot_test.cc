#include "cc/base/snapshot.h"

#include "cc/testing/testing.h"

namespace ckpt {
namespace {

using Number = Snapshot<int>::Pointer;

TEST("what was taken outlives its replacement, and no longer") {
  Snapshot<int> snapshot(std::make_shared<int>(1));
  Number taken = snapshot.Take();
  const std::weak_ptr<const int> first = taken;
  snapshot.Replace(nullptr);
  EXPECT(snapshot.Take() == nullptr);
  EXPECT(*taken == 1);
  taken.reset();
  EXPECT(first.expired());
}

TEST("only the first initializer that succeeds counts") {
  Snapshot<int> snapshot;
  EXPECT(!snapshot.Initialize([] { return DataLoss("no"); }).ok());
  EXPECT(snapshot.Take() == nullptr);
  for (int value : {2, 3})
    EXPECT(**snapshot.Initialize(
               [&] { return std::make_shared<const int>(value); }) == 2);
}

TEST("a taker never finds a gap or an older object between replacements") {
  constexpr int kLast = 50000;
  Snapshot<int> snapshot(std::make_shared<int>(0));
  std::thread writer([&] {
    for (int value = 1; value <= kLast; ++value)
      snapshot.Replace(std::make_shared<int>(value));
  });
  int seen = 0;
  for (Number taken;
       seen < kLast && (taken = snapshot.Take()) && *taken >= seen;)
    seen = *taken;
  writer.join();
  EXPECT(seen == kLast);
}

}  // namespace
}  // namespace ckpt
