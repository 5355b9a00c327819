#ifndef CC_TESTING_TESTING_H_
#define CC_TESTING_TESTING_H_

// What the C++ tests share.

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "cc/base/workers.h"
#include "cc/io/file.h"
#include "cc/testing/test_file_system.h"

// TensorFlow's logging has macros of these names, so tests use the DOCTEST_
// ones.
#define DOCTEST_CONFIG_NO_SHORT_MACRO_NAMES
#include "doctest/doctest.h"

#define TEST(name) DOCTEST_TEST_CASE(name)
#define EXPECT(...) DOCTEST_CHECK(__VA_ARGS__)
#define ASSERT(...) DOCTEST_REQUIRE(__VA_ARGS__)
#define ASSERT_OK(status) ASSERT((status).ToString() == "OK")

namespace ckpt {

// A new, empty directory, which Bazel removes.
inline std::string NewDirectory() {
  const char* root = std::getenv("TEST_TMPDIR");
  std::string path = absl::StrCat(root != nullptr ? root : "/tmp", "/XXXXXX");
  return mkdtemp(path.data());
}

// Returns `path`.
inline std::string WriteFile(const std::string& path,
                             std::string_view contents) {
  std::ofstream(path, std::ios::binary) << contents;
  return path;
}

// Workers that start a thread for each helper.
inline Workers ThreadWorkers(int threads) {
  return Workers(threads, [](std::function<void()> work) {
    std::thread(std::move(work)).detach();
  });
}

// A file that is not mapped, and whose read number `failing` fails.
class FlakyFile : public File {
 public:
  FlakyFile(FilePtr file, int failing)
      : File(file->path(), file->size(), 0),
        file_(std::move(file)),
        failing_(failing) {}

  Status Read(uint64_t offset, size_t length, char* out) const override {
    if (reads_++ == failing_)
      return absl::UnavailableError("the disk hiccuped");
    return file_->Read(offset, length, out);
  }

  bool failed() const { return reads_ > failing_; }

 private:
  const FilePtr file_;
  const int failing_;
  mutable std::atomic<int> reads_{0};
};

}  // namespace ckpt

#endif  // CC_TESTING_TESTING_H_
