#ifndef CC_READ_ROW_MAP_H_
#define CC_READ_ROW_MAP_H_

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "cc/base/scattered_rows.h"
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

  // The same for all the rows of another map. False if those do not follow each
  // other in a file.
  bool Add(int64_t first_row, const RowMap& other) {
    if (other.interleaved_ || other.relocate_) return false;
    for (size_t i = 0; i < other.data_.size(); ++i)
      Add(first_row + other.first_rows_[i], other.data_[i], other.files_[i],
          other.revisions_[i]);
    return true;
  }

  // From now on, ids name rows only after this has rewritten them.
  using Relocate = std::function<void(absl::Span<const int64_t>, int64_t*)>;
  void GoThrough(Relocate relocate) { relocate_ = std::move(relocate); }

  // Whether what was visited so far can be trusted. Ask after the last visit.
  bool Unchanged() const {
    for (size_t i = 0; i < files_.size() && files_[i] != nullptr; ++i) {
      const StatusOr<Revision> now = files_[i]->CurrentRevision();
      if (!(now.ok() && *now == revisions_[i])) return false;
    }
    return true;
  }

  // How many ids are worth a task.
  int64_t grain() const {
    return std::clamp<int64_t>((512 << 10) / std::max<int64_t>(row_bytes_, 1),
                               64, 1024);
  }

  // Calls use(begin, end, rows) for consecutive runs of the ids, where rows[i]
  // is that of ids[begin + i], and rows.PrefetchAhead(i) is allowed. Rows that
  // turn out to be on disk are read all at once, into copies that last the run.
  template <typename User>
  void VisitRuns(absl::Span<const int64_t> ids, User use) const {
    constexpr size_t kRun = 512, kAhead = ScatteredRows::kShortAhead;
    int64_t addresses[kRun + kAhead];
    std::vector<int64_t> relocated(relocate_ ? ids.size() : 0);
    if (relocate_) relocate_(ids, relocated.data()), ids = relocated;
    ColdCacheDetector detector;
    for (size_t begin = 0, end; begin < ids.size(); begin = end) {
      // The memory idles while addresses are listed. So that is done only for
      // rows in pieces, and for the last ids, which too few others follow.
      const bool lists = data_.size() > 1 || begin + kAhead >= ids.size();
      end = std::min(begin + kRun, ids.size() - (lists ? 0 : kAhead));
      if (files_[0] != nullptr) {
        if (detector.TurnedCold(begin)) {
          if (const std::optional<Copies> read = Read(ids.subspan(begin)))
            return use(begin, ids.size(),
                       ScatteredRows{read->addresses.data()});
        }
        end = std::min<size_t>(end, detector.next_check());
      }
      for (size_t i = begin; lists && i < end + kAhead; ++i)
        addresses[i - begin] =
            i < ids.size() ? reinterpret_cast<intptr_t>(Row(ids[i])) : 0;
      const ScatteredRows rows =
          lists ? ScatteredRows{addresses}
                : ScatteredRows{&ids[begin],
                                reinterpret_cast<uintptr_t>(data_[0]),
                                uint64_t(row_bytes_), uint64_t(rows_)};
      for (int i = 0; begin == 0 && i < ScatteredRows::Ahead(row_bytes_); ++i)
        PrefetchRow(rows[i], row_bytes_);
      use(begin, end, rows);
    }
  }

  // Calls visit(i, bytes) for each ids[i] in turn that is a row.
  template <typename Visitor>
  void Visit(absl::Span<const int64_t> ids, Visitor visit) const {
    VisitRuns(ids, [&](size_t begin, size_t end, const ScatteredRows rows) {
      const int64_t bytes = row_bytes_;
      for (size_t i = 0; i < end - begin; ++i) {
        rows.PrefetchAhead(i, bytes);
        if (const char* const row = rows[i]) visit(begin + i, row);
      }
    });
  }

  // The rows from `begin` to before `end`, if they follow each other and none
  // would have to wait for the disk. Otherwise null.
  const char* Stretch(int64_t begin, int64_t end) const {
    if (interleaved_ || relocate_ || PieceOf(begin) != PieceOf(end - 1))
      return nullptr;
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

  struct Copies {
    std::unique_ptr<char[]> bytes;
    std::vector<int64_t> addresses;
  };

  // Through the mapping, each row would cost a page fault on top of its read.
  // After a failure, the mapping shows the cause when it is touched.
  std::optional<Copies> Read(absl::Span<const int64_t> ids) const {
    Copies copies{
        std::unique_ptr<char[]>(new char[ids.size() * row_bytes_]),
        std::vector<int64_t>(ids.size() + ScatteredRows::kShortAhead)};
    std::vector<std::vector<ReadRequest>> requests(files_.size());
    for (size_t i = 0; i < ids.size(); ++i) {
      if (!IsRow(ids[i], rows_)) continue;
      const size_t piece = PieceOf(ids[i]);
      char* const copy = &copies.bytes[i * row_bytes_];
      copies.addresses[i] = reinterpret_cast<intptr_t>(copy);
      requests[piece].push_back(
          {static_cast<uint64_t>(Row(ids[i]) - files_[piece]->mapped()),
           static_cast<size_t>(row_bytes_), copy});
    }
    for (size_t piece = 0; piece < files_.size(); ++piece) {
      if (!files_[piece]->ReadMany(requests[piece]).ok()) return std::nullopt;
    }
    return copies;
  }

  int64_t rows_;
  int64_t row_bytes_;
  bool interleaved_;
  Relocate relocate_;
  absl::InlinedVector<int64_t, 4> first_rows_;
  absl::InlinedVector<const char*, 4> data_;
  absl::InlinedVector<const File*, 4> files_;
  absl::InlinedVector<Revision, 4> revisions_;
};

}  // namespace ckpt

#endif  // CC_READ_ROW_MAP_H_
