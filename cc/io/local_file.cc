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
#include "cc/io/file_times.h"
#include "cc/io/mapping.h"
#include "cc/io/read_ring.h"

namespace ckpt {
namespace {

// A page fault maps this much, at several times the cost of a small pread.
constexpr uint64_t kFaultBytes = 64 << 10;
// Linux cuts each WILLNEED request to the device's read-ahead size.
constexpr uint64_t kAdviceBytes = 128 << 10;
// MADV_POPULATE_READ, which older headers lack.
constexpr int kPopulateRead = 22;

std::atomic<int64_t> descriptors_held{0};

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

// Readers lock a byte far past the end. The lock lasts as long as their
// descriptor or their mapping, and stops no read or write.
struct flock ServingLock(short type) {
  return {type, SEEK_SET, /*l_start=*/int64_t{1} << 62, /*l_len=*/1};
}

// O_NONBLOCK keeps a named pipe from hanging the open. It also refuses to wait
// for the holder of a lease, which only a regular file has.
int OpenForReading(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  return descriptor < 0 && errno == EWOULDBLOCK
             ? TEMP_FAILURE_RETRY(open(path.c_str(), O_RDONLY | O_CLOEXEC))
             : descriptor;
}

class LocalFile : public File {
 public:
  // Takes over `descriptor`.
  LocalFile(const std::string& path, int descriptor, const struct stat& info,
            bool map, bool verify)
      : File(path, info.st_size, Nanos(info.st_mtim), StampOf(info), verify),
        opened_(info),
        latest_(info),
        mapping_(map ? Mapping::Of(descriptor, size()) : nullptr) {
    if (descriptors_held++ < DescriptorBudget()) {
      descriptor_ = descriptor;
    } else {
      --descriptors_held;
      close(descriptor);
    }
  }

  ~LocalFile() override {
    if (descriptor_ >= 0) {
      close(descriptor_);
      --descriptors_held;
    }
  }

  Status Read(uint64_t offset, size_t length, char* out) const override {
    const bool small = length < kSmallReadBytes;
    if ((small || descriptor_ < 0) && MappingPays()) {
      if (!small) WillNeed(offset, length);
      std::memcpy(out, mapped() + offset, length);
      if (!mapping_->faulted()) return OkStatus();
    }
    // Threads would slow each other down by counting every read in one place.
    constexpr uint64_t kCountedAtOnce = 17;
    if (thread_local uint64_t reads = 0; small && ++reads % kCountedAtOnce == 0)
      ExpectRows(kCountedAtOnce);
    if (descriptor_ >= 0) return ReadFrom(descriptor_, offset, length, out);

    const int reopened = OpenForReading(path());
    if (reopened < 0)
      return errno == ENOENT ? NotPinned()
                             : absl::ErrnoToStatus(errno, Quote(path()));
    absl::Cleanup closer = [&] { close(reopened); };
    struct stat now;
    if (fstat(reopened, &now) != 0 || !IsSameFile(now)) return NotPinned();
    return ReadFrom(reopened, offset, length, out);
  }

  Status ReadMany(absl::Span<const ReadRequest> requests) const override {
    const int own = requests.size() < 16 ? -1 : OpenAgain(0);
    if (own < 0) return File::ReadMany(requests);
    absl::Cleanup closer = [&] { close(own); };
    // Otherwise a row beside cached ones would pass for a stream, and be read
    // ahead of.
    posix_fadvise(own, 0, 0, POSIX_FADV_RANDOM);
    const std::vector<ReadRequest> unserved = ReadThroughRing(own, requests);
    ExpectRows(requests.size() - unserved.size());
    return File::ReadMany(unserved);
  }

  Status ReadDirect(uint64_t offset, size_t length, char* out) const override {
    constexpr size_t kSector = 4096;
    const size_t skip = offset % kSector,
                 bytes = (skip + length + kSector - 1) / kSector * kSector;
    const std::unique_ptr<char[]> memory(new char[bytes + kSector]);
    char* aligned =
        memory.get() + -reinterpret_cast<uintptr_t>(memory.get()) % kSector;
    const int direct = OpenAgain(O_DIRECT);
    const ssize_t got =
        direct < 0 ? -1 : pread(direct, aligned, bytes, offset - skip);
    if (direct >= 0) close(direct);
    if (got < static_cast<ssize_t>(skip + length))
      return Read(offset, length, out);
    std::memcpy(out, aligned + skip, length);
    return OkStatus();
  }

  const char* mapped() const override {
    return mapping_ != nullptr ? mapping_->data() : nullptr;
  }

  // Faults pay only where later reads come back to their pages. So pread serves
  // until the demand is twice the faults that would map the whole file. A row
  // adds one when it is expected, and one more if it takes a read of its own.
  bool MappingPays() const override {
    return mapping_ != nullptr && !mapping_->faulted() &&
           (descriptor_ < 0 || demand_ >= size() / kFaultBytes * 2);
  }

  void ExpectRows(uint64_t count) const override {
    if (mapping_ != nullptr && !MappingPays()) demand_ += count;
  }

  StatusOr<Revision> CurrentRevision() const override {
    struct stat now;
    const bool found = descriptor_ >= 0
                           ? fstat(descriptor_, &now) == 0
                           : stat(path().c_str(), &now) == 0 && IsSameFile(now);
    if (mapping_ != nullptr) Mapping::HandleBusErrors();
    Revision revision;
    revision.mapping_lost = mapping_ != nullptr && mapping_->faulted();
    if (!found) {
      // Only the mapping is left. The kernel can say whether its end would
      // fault.
      if (mapping_ != nullptr &&
          madvise(mapping_->data() + PageStart(size() - 1), 1, kPopulateRead) !=
              0 &&
          errno == EFAULT)
        return Truncated();
      const std::lock_guard lock(BriefMutex());
      revision.id = latest_id_;
      revision.modified = !HasSameTime(latest_, opened_);
      return revision;
    }
    if (static_cast<uint64_t>(now.st_size) < size()) return Truncated();
    if (HasSameTime(now, opened_) &&
        Nanos(now.st_ctim) == Nanos(opened_.st_ctim)) {
      revision.stamp = stamp();
      return revision;
    }
    revision.modified = !HasSameTime(now, opened_);
    revision.stamp = StampOf(now);
    const std::lock_guard lock(BriefMutex());
    // Linking or deleting a file changes its status too, and must cost its
    // readers nothing.
    if (!HasSameTime(now, latest_) ||
        (Nanos(now.st_ctim) != Nanos(latest_.st_ctim) &&
         now.st_nlink == latest_.st_nlink && now.st_nlink > 0))
      latest_id_ = revision.stamp;
    latest_ = now;
    revision.id = latest_id_;
    return revision;
  }

  bool Settle() const override {
    const int own = descriptor_ >= 0 ? descriptor_ : OpenForReading(path());
    const absl::Cleanup closer = [&] {
      if (own != descriptor_) close(own);
    };
    // Nothing writes to a file without a name, such as a scratch file.
    if (own < 0 || opened_.st_nlink == 0) return false;
    AwaitWriters(own);
    return AwaitLastingStamp(own);
  }

  bool LinkTo(const std::string& name) const override {
    return linkat(AT_FDCWD, absl::StrCat("/proc/self/fd/", descriptor_).c_str(),
                  AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
  }

  void WillNeed(uint64_t offset, uint64_t length) const override {
    const uint64_t end = offset + length;
    for (uint64_t at = PageStart(offset); at < end; at += kAdviceBytes) {
      const uint64_t bytes = std::min(kAdviceBytes, end - at);
      if (descriptor_ >= 0) {
        posix_fadvise(descriptor_, at, bytes, POSIX_FADV_WILLNEED);
      } else if (mapping_ != nullptr) {
        madvise(mapping_->data() + at, bytes, MADV_WILLNEED);
      }
    }
  }

  void Load(uint64_t offset, uint64_t length) const override {
    const size_t bytes = offset + length - PageStart(offset);
    void* own = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, descriptor_,
                     PageStart(offset));
    // With read-ahead, one small page that is cached already would make all the
    // later ones small too.
    const bool loaded = own != MAP_FAILED &&
                        madvise(own, bytes, MADV_RANDOM) == 0 &&
                        madvise(own, bytes, MADV_HUGEPAGE) == 0 &&
                        madvise(own, bytes, kPopulateRead) == 0;
    if (own != MAP_FAILED) munmap(own, bytes);
    if (!loaded) WillNeed(offset, length);
  }

 private:
  // A descriptor of the same file with settings of its own, or -1.
  int OpenAgain(int flags) const {
    return descriptor_ < 0
               ? -1
               : open(absl::StrCat("/proc/self/fd/", descriptor_).c_str(),
                      O_RDONLY | O_CLOEXEC | flags);
  }

  bool IsSameFile(const struct stat& now) const {
    return now.st_dev == opened_.st_dev && now.st_ino == opened_.st_ino;
  }

  static bool HasSameTime(const struct stat& one, const struct stat& other) {
    return one.st_size == other.st_size &&
           Nanos(one.st_mtim) == Nanos(other.st_mtim);
  }

  Status Truncated() const {
    return DataLoss(Quote(path()), " was truncated after it was opened with ",
                    size(), " bytes");
  }

  Status NotPinned() const {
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
        return absl::UnavailableError(
            absl::StrCat(Quote(path()), ": ", std::strerror(errno)));
      }
    }
    return OkStatus();
  }

  const struct stat opened_;
  // As of the last look that found a change. Under BriefMutex.
  mutable struct stat latest_;
  mutable uint64_t latest_id_ = 0;
  const std::unique_ptr<Mapping> mapping_;
  int descriptor_ = -1;
  // No longer written once the mapping pays, so steady reads share no writes.
  mutable std::atomic<uint64_t> demand_{0};
};

}  // namespace

StatusOr<FilePtr> OpenLocalFile(const std::string& path, bool mmap,
                                bool verify) {
  const int descriptor = OpenForReading(path);
  if (descriptor < 0) return absl::ErrnoToStatus(errno, Quote(path));
  const struct flock lock = ServingLock(F_RDLCK);
  fcntl(descriptor, F_OFD_SETLK, &lock);
  return AdoptLocalFile(path, descriptor, mmap, verify);
}

bool IsBeingServed(const std::string& path) {
  const int descriptor = OpenForReading(path);
  if (descriptor < 0) return false;
  const absl::Cleanup closer = [&] { close(descriptor); };
  struct flock lock = ServingLock(F_WRLCK);
  // Without locks, any file may be.
  return fcntl(descriptor, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

StatusOr<FilePtr> AdoptLocalFile(const std::string& path, int descriptor,
                                 bool mmap, bool verify) {
  struct stat info;
  if (fstat(descriptor, &info) != 0 || !S_ISREG(info.st_mode)) {
    close(descriptor);
    return InvalidArgument(Quote(path), " is not a regular file");
  }
  return std::make_shared<LocalFile>(path, descriptor, info, mmap, verify);
}

}  // namespace ckpt
