#include "cc/read/row_map.h"

#include <cstring>
#include <random>
#include <thread>

#include "cc/testing/testing.h"

namespace ckpt {
namespace {

TEST("a map visits each id that is a row, however the ids fall into runs") {
  constexpr int64_t kRows = 100, kSecondPiece = 40;
  std::mt19937 random;
  for (const int64_t row_bytes : {1, 72, 128, 129}) {
    const std::vector<char> bytes(kRows * row_bytes);
    for (const int pieces : {1, 2}) {
      RowMap map(kRows, row_bytes);
      map.Add(0, bytes.data());
      if (pieces == 2) map.Add(kSecondPiece, &bytes[kSecondPiece * row_bytes]);
      for (const size_t count : {0, 1, 63, 64, 65, 512, 575, 576, 577, 1500}) {
        const int64_t outside[] = {-1, kRows, INT64_MIN, INT64_MAX};
        std::vector<int64_t> ids(count);
        std::vector<std::pair<size_t, const char*>> expected, visited;
        for (size_t i = 0; i < count; ++i) {
          if (random() % 4 == 0) {
            ids[i] = outside[random() % 4];
          } else {
            ids[i] = random() % kRows;
            expected.emplace_back(i, &bytes[ids[i] * row_bytes]);
          }
        }
        map.Visit(ids, [&](size_t i, const char* row) {
          visited.emplace_back(i, row);
        });
        DOCTEST_INFO(row_bytes, " ", pieces, " ", count);
        EXPECT((visited == expected));
      }
    }
  }
}

class FileThatMayFail : public File {
 public:
  FileThatMayFail(std::string_view bytes, bool fails)
      : File("file", bytes.size(), 0), bytes_(bytes), fails_(fails) {}

  Status Read(uint64_t offset, size_t length, char* out) const override {
    if (fails_) return absl::UnavailableError("no disk");
    std::memcpy(out, mapped() + offset, length);
    return OkStatus();
  }
  const char* mapped() const override { return bytes_.data(); }

 private:
  const std::string_view bytes_;
  const bool fails_;
};

TEST("cold rows leave the mapping alone, unless they cannot be read") {
  constexpr int64_t kRows = 100, kRowBytes = 3, kSecondPiece = 40;
  std::mt19937 random;
  std::string bytes(kRows * kRowBytes, '\0');
  for (char& byte : bytes) byte = random();
  std::vector<int64_t> ids(1500);
  std::vector<std::string> expected;
  for (int64_t& id : ids) {
    id = random() % (kRows + 10);
    expected.push_back(id < kRows ? bytes.substr(id * kRowBytes, kRowBytes)
                                  : "");
  }
  for (const bool fails : {false, true}) {
    const FileThatMayFail first(bytes, false),
        second(std::string_view(bytes).substr(kSecondPiece * kRowBytes), fails);
    RowMap map(kRows, kRowBytes);
    map.Add(0, first.mapped(), &first);
    map.Add(kSecondPiece, second.mapped(), &second);
    std::vector<std::string> visited(ids.size());
    int64_t mapped = 0;
    map.Visit(ids, [&](size_t i, const char* row) {
      // As a fault would that waits for the disk.
      if (mapped == 0)
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
      mapped += ids[i] * kRowBytes + bytes.data() == row;
      visited[i].assign(row, kRowBytes);
    });
    EXPECT((visited == expected));
    EXPECT((fails ? mapped > 1000 : mapped <= 8));
  }
}

}  // namespace
}  // namespace ckpt
