#include "cc/io/local_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>

#include "absl/cleanup/cleanup.h"

namespace ckpt {
namespace {

// A page fault maps this much, at several times the cost of a small pread.
constexpr uint64_t kFaultBytes = 64 << 10;
// Linux cuts each WILLNEED request to the device's read-ahead size.
constexpr uint64_t kAdviceBytes = 128 << 10;
// MADV_POPULATE_READ, which older headers lack.
constexpr int kPopulateRead = 22;
// A quarter of the default vm.max_map_count.
constexpr int64_t kMaxMappings = 16384;

std::atomic<int64_t> descriptors_held{0};
std::atomic<int64_t> mappings_held{0};

bool Take(std::atomic<int64_t>& held, int64_t budget) {
  if (held++ < budget) return true;
  --held;
  return false;
}

// Leaves most descriptors to the rest of the program.
int64_t DescriptorBudget() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur / 4;
}

uint64_t PageStart(uint64_t offset) {
  static const uint64_t page = sysconf(_SC_PAGESIZE);
  return offset & ~(page - 1);
}

int64_t ModifiedNanos(const struct stat& info) {
  return static_cast<uint64_t>(info.st_mtim.tv_sec) * 1000000000 +
         info.st_mtim.tv_nsec;
}

// O_NONBLOCK keeps a named pipe from hanging the open.
int OpenForReading(const std::string& path) {
  return open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

class LocalFile : public File {
 public:
  // Takes over `descriptor`.
  LocalFile(const std::string& path, int descriptor, const struct stat& info,
            bool map)
      : File(path, info.st_size, ModifiedNanos(info), info.st_ino),
        device_(info.st_dev) {
    if (map && size() > 0 && Take(mappings_held, kMaxMappings)) {
      void* mapping =
          mmap(nullptr, size(), PROT_READ, MAP_SHARED, descriptor, 0);
      if (mapping == MAP_FAILED) {
        --mappings_held;
      } else {
        mapping_ = static_cast<char*>(mapping);
        // Otherwise each cold row drags in megabytes around it.
        madvise(mapping_, size(), MADV_RANDOM);
      }
    }
    if (Take(descriptors_held, DescriptorBudget())) {
      descriptor_ = descriptor;
    } else {
      close(descriptor);
    }
  }

  ~LocalFile() override {
    if (mapping_ != nullptr) {
      munmap(mapping_, size());
      --mappings_held;
    }
    if (descriptor_ >= 0) {
      close(descriptor_);
      --descriptors_held;
    }
  }

  Status Read(uint64_t offset, size_t length, char* out) const override {
    const bool small = length < kSmallReadBytes;
    if ((small || descriptor_ < 0) && MappingPays()) {
      if (!small) WillNeed(offset, length);
      std::memcpy(out, mapping_ + offset, length);
      return OkStatus();
    }
    if (small) ExpectRows(1);
    if (descriptor_ >= 0) return ReadFrom(descriptor_, offset, length, out);

    const int reopened = OpenForReading(path());
    if (reopened < 0)
      return errno == ENOENT ? Changed()
                             : absl::ErrnoToStatus(errno, Quote(path()));
    absl::Cleanup closer = [&] { close(reopened); };
    struct stat now;
    if (fstat(reopened, &now) != 0 || !IsSameFile(now) ||
        ModifiedNanos(now) != modified_nanos() ||
        static_cast<uint64_t>(now.st_size) != size()) {
      return Changed();
    }
    return ReadFrom(reopened, offset, length, out);
  }

  const char* mapped() const override { return mapping_; }

  // Faults pay only where later reads come back to their pages. So pread serves
  // until the demand is twice the faults that would map the whole file. A row
  // adds one when it is expected, and one more if it takes a read of its own.
  bool MappingPays() const override {
    return mapping_ != nullptr &&
           (descriptor_ < 0 || demand_ >= size() / kFaultBytes * 2);
  }

  void ExpectRows(uint64_t count) const override {
    if (mapping_ != nullptr && !MappingPays()) demand_ += count;
  }

  Status CheckIntact() const override {
    struct stat now;
    const bool found = descriptor_ >= 0
                           ? fstat(descriptor_, &now) == 0
                           : stat(path().c_str(), &now) == 0 && IsSameFile(now);
    if (found)
      return static_cast<uint64_t>(now.st_size) < size() ? Truncated()
                                                         : OkStatus();
    // Only the mapping is left. The kernel can say whether its end would fault.
    if (mapping_ != nullptr &&
        madvise(mapping_ + PageStart(size() - 1), 1, kPopulateRead) != 0 &&
        errno == EFAULT) {
      return Truncated();
    }
    return OkStatus();
  }

  void WillNeed(uint64_t offset, uint64_t length) const override {
    const uint64_t end = offset + length;
    for (uint64_t at = PageStart(offset); at < end; at += kAdviceBytes) {
      const uint64_t bytes = std::min(kAdviceBytes, end - at);
      if (descriptor_ >= 0) {
        posix_fadvise(descriptor_, at, bytes, POSIX_FADV_WILLNEED);
      } else if (mapping_ != nullptr) {
        madvise(mapping_ + at, bytes, MADV_WILLNEED);
      }
    }
  }

 private:
  bool IsSameFile(const struct stat& now) const {
    return now.st_dev == device_ && now.st_ino == inode();
  }

  Status Truncated() const {
    return DataLoss(Quote(path()), " was truncated after it was opened with ",
                    size(), " bytes");
  }

  Status Changed() const {
    return DataLoss(Quote(path()),
                    " was changed or deleted after it was opened; mmap=True or "
                    "a higher `ulimit -n` keeps such files readable");
  }

  Status ReadFrom(int descriptor, uint64_t offset, size_t length,
                  char* out) const {
    for (size_t done = 0; done < length;) {
      const ssize_t got =
          pread(descriptor, out + done, length - done, offset + done);
      if (got == 0) return Truncated();
      if (got > 0) {
        done += got;
      } else if (errno != EINTR) {
        return DataLoss(Quote(path()), ": ", std::strerror(errno));
      }
    }
    return OkStatus();
  }

  const dev_t device_;
  int descriptor_ = -1;
  char* mapping_ = nullptr;
  // No longer written once the mapping pays, so steady reads share no writes.
  mutable std::atomic<uint64_t> demand_{0};
};

}  // namespace

StatusOr<FilePtr> OpenLocalFile(const std::string& path, bool mmap) {
  const int descriptor = OpenForReading(path);
  if (descriptor < 0) return absl::ErrnoToStatus(errno, Quote(path));
  struct stat info;
  if (fstat(descriptor, &info) != 0 || !S_ISREG(info.st_mode)) {
    close(descriptor);
    return InvalidArgument(Quote(path), " is not a regular file");
  }
  return std::make_shared<LocalFile>(path, descriptor, info, mmap);
}

}  // namespace ckpt
