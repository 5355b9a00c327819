#ifndef CC_READ_ROW_MAP_H_
#define CC_READ_ROW_MAP_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "cc/io/page_cache.h"
#include "cc/io/ranges.h"

namespace ckpt {

inline bool IsRow(int64_t id, int64_t rows) {
  return static_cast<uint64_t>(id) < static_cast<uint64_t>(rows);
}

// The row that is number `kept` among those that are not `removed`, which
// ascend.
inline int64_t RowAmongKept(absl::Span<const int64_t> removed, int64_t kept) {
  const auto before = [&](const int64_t& row) {
    return row - (&row - removed.data()) <= kept;
  };
  return kept + (std::partition_point(removed.begin(), removed.end(), before) -
                 removed.begin());
}

// The addresses of rows that lie whole in memory or in mapped files. Valid
// while its RowSource lives, and thread-safe once it is built.
class RowMap {
 public:
  // With `interleaved`, row i comes from call i % n of Add.
  RowMap(int64_t rows, int64_t row_bytes, bool interleaved = false)
      : rows_(rows), row_bytes_(row_bytes), interleaved_(interleaved) {}

  // Rows follow each other at `data`, from `first_row` to that of the next
  // call. `file` is the one that is mapped there, if any, at `revision`.
  void Add(int64_t first_row, const char* data, const File* file = nullptr,
           Revision revision = {}) {
    first_rows_.push_back(first_row);
    data_.push_back(data);
    files_.push_back(file);
    revisions_.push_back(revision);
  }

  // Whether what was visited so far can be trusted. Ask after the last visit.
  bool Unchanged() const {
    for (size_t i = 0; i < files_.size() && files_[i] != nullptr; ++i) {
      const StatusOr<Revision> now = files_[i]->CurrentRevision();
      if (!(now.ok() && *now == revisions_[i])) return false;
    }
    return true;
  }

  // Calls visit(i, bytes) for each ids[i] in turn that is a row, while later
  // rows are on their way from memory or from disk.
  template <typename Visitor>
  void Visit(absl::Span<const int64_t> ids, Visitor visit) const {
    constexpr size_t kAhead = 64;
    // That many rows would crowd the first-level cache.
    constexpr int kToL2 = 2;
    const int64_t prefetched = std::min<int64_t>(row_bytes_, 512);
    const bool on_disk = files_[0] != nullptr;
    const char* upcoming[kAhead];
    ColdCacheDetector detector;
    for (size_t i = 0; i < ids.size() + kAhead; ++i) {
      const char*& row = upcoming[i % kAhead];
      if (i >= kAhead) {
        const size_t done = i - kAhead;
        if (on_disk && detector.TurnedCold(done)) Request(ids.subspan(done));
        if (row != nullptr) visit(done, row);
      }
      row = i < ids.size() ? Row(ids[i]) : nullptr;
      if (row == nullptr) continue;
      for (int64_t at = 0; at < prefetched; at += 64)
        __builtin_prefetch(row + at, 0, kToL2);
      __builtin_prefetch(row + prefetched - 1, 0, kToL2);
    }
  }

  // The rows from `begin` to before `end`, if they follow each other and none
  // would have to wait for the disk. Otherwise null.
  const char* Stretch(int64_t begin, int64_t end) const {
    if (interleaved_ || PieceOf(begin) != PieceOf(end - 1)) return nullptr;
    const std::string_view bytes(Row(begin), (end - begin) * row_bytes_);
    return files_[0] == nullptr || TouchIfCached(bytes) ? bytes.data()
                                                        : nullptr;
  }

 private:
  size_t PieceOf(int64_t id) const {
    if (interleaved_) return id % data_.size();
    // Branch-free, since the ids are random.
    size_t found = 0;
    for (size_t size = first_rows_.size(); size > 1; size -= size / 2)
      found += first_rows_[found + size / 2] <= id ? size / 2 : 0;
    return found;
  }

  const char* Row(int64_t id) const {
    if (!IsRow(id, rows_)) return nullptr;
    const size_t piece = PieceOf(id);
    return data_[piece] +
           (interleaved_ ? id / data_.size() : id - first_rows_[piece]) *
               row_bytes_;
  }

  // Brings the rows into the page cache. A failure shows when they are touched.
  void Request(absl::Span<const int64_t> ids) const {
    std::vector<std::vector<ReadRequest>> requests(files_.size());
    const std::unique_ptr<char[]> unused(new char[ids.size() * row_bytes_]);
    for (size_t i = 0; i < ids.size(); ++i) {
      if (!IsRow(ids[i], rows_)) continue;
      const size_t piece = PieceOf(ids[i]);
      requests[piece].push_back(
          {static_cast<uint64_t>(Row(ids[i]) - files_[piece]->mapped()),
           static_cast<size_t>(row_bytes_), &unused[i * row_bytes_]});
    }
    for (size_t piece = 0; piece < files_.size(); ++piece)
      files_[piece]->ReadMany(requests[piece]).IgnoreError();
  }

  int64_t rows_;
  int64_t row_bytes_;
  bool interleaved_;
  absl::InlinedVector<int64_t, 4> first_rows_;
  absl::InlinedVector<const char*, 4> data_;
  absl::InlinedVector<const File*, 4> files_;
  absl::InlinedVector<Revision, 4> revisions_;
};

}  // namespace ckpt

#endif  // CC_READ_ROW_MAP_H_
