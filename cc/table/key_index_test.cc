#include "cc/table/key_index.h"

#include <map>

#include "cc/table/key_hash.h"
#include "cc/table/key_index_builder.h"
#include "cc/testing/testing.h"

namespace ckpt {
namespace {

TEST("keys of every length differ if one byte does") {
  for (size_t size = 0; size <= 40; ++size) {
    const std::string key(size, 'a');
    EXPECT(KeysEqual(key, std::string(size, 'a')));
    EXPECT(!KeysEqual(key, key + "a"));
    for (size_t at = 0; at < size; ++at)
      EXPECT(!KeysEqual(key, std::string(key).replace(at, 1, "b")));
  }
}

// Two keys with one tag, and one first slot in an index of up to two keys.
template <typename Key, typename Element>
std::vector<Element> Colliding(Element (*make)(int64_t)) {
  std::map<std::pair<uint64_t, uint64_t>, int64_t> seen;
  for (int64_t n = 0;; ++n) {
    const uint64_t hash = HashKey(Key(make(n)), ProcessSeed()),
                   sixth = hash / (UINT64_MAX / 6 + 1);
    if (const auto [found, added] =
            seen.try_emplace({hash % (1 << 24), sixth}, n);
        !added)
      return {make(found->second), make(n)};
  }
}

template <typename Element>
void ExpectToldApart(DataType dtype, const std::vector<Element>& keys) {
  for (int64_t held : {1, 2}) {
    Column column(dtype);
    ASSERT_OK(column.Append(keys.data(), held));
    const auto index =
        BuildKeyIndex(std::move(column), Column(dtype), {}, Workers());
    int64_t rows[2];
    index->Find(keys.data(), 2, rows);
    EXPECT(index->size() == held);
    EXPECT(rows[0] == 0);
    EXPECT(rows[1] == (held == 2 ? 1 : kNoRow));
  }
}

TEST("keys whose hashes collide stay apart") {
  ExpectToldApart(tensorflow::DT_STRING,
                  Colliding<std::string_view>(+[](int64_t n) {
                    return tstring(absl::StrCat("token", 10000000 + n));
                  }));
  ExpectToldApart(tensorflow::DT_INT64,
                  Colliding<int64_t>(+[](int64_t n) { return n; }));
  ExpectToldApart(tensorflow::DT_INT32, Colliding<int32_t>(+[](int64_t n) {
                    return static_cast<int32_t>(n);
                  }));
}

TEST("an index that is built in windows finds every key") {
  std::vector<int64_t> keys(100000), rows(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) keys[i] = i % 90000 * 1024;
  Column column(tensorflow::DT_INT64);
  ASSERT_OK(column.Append(keys.data(), keys.size()));
  const auto index = BuildKeyIndex(
      std::move(column), Column(tensorflow::DT_INT64),
      {false, 1, NewDirectory(), /*window_slots=*/1000}, ThreadWorkers(3));
  index->Find(keys.data(), keys.size(), rows.data());
  EXPECT(index->size() == 90000);
  int64_t wrong = 0;
  for (int64_t i = 0; i < 100000; ++i) wrong += rows[i] != i % 90000;
  EXPECT(wrong == 0);
}

TEST("which of equal keys stays does not depend on the threads") {
  std::vector<int64_t> keys(50000), rows(7);
  for (size_t i = 0; i < keys.size(); ++i) keys[i] = i % 7;
  for (bool keep_last : {false, true}) {
    Column column(tensorflow::DT_INT64);
    ASSERT_OK(column.Append(keys.data(), keys.size()));
    BuildKeyIndex(std::move(column), Column(tensorflow::DT_INT64), {keep_last},
                  ThreadWorkers(4))
        ->Find(keys.data(), 7, rows.data());
    for (int64_t key = 0; key < 7; ++key)
      EXPECT(rows[key] == (keep_last ? key + (49999 - key) / 7 * 7 : key));
  }
}

}  // namespace
}  // namespace ckpt
