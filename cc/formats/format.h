#ifndef CC_FORMATS_FORMAT_H_
#define CC_FORMATS_FORMAT_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "cc/catalog/catalog.h"
#include "cc/io/file_head.h"

namespace ckpt {

// Only files that hold tensors are worth mapping.
enum class FileRole { kMetadata, kData };
using FileOpener =
    absl::FunctionRef<StatusOr<FilePtr>(const std::string& path, FileRole)>;

// The one file that stands for a checkpoint, such as its index or first shard.
// Absent where a path is not of this format.
using MainFile = std::optional<std::string>;

// One way to store tensors. A format only finds its files and turns their
// metadata into a Catalog; the planner does all the reading. Paths are
// absolute. Stateless and thread-safe.
class Format {
 public:
  struct Traits {
    // For messages, as in "V2" and "a TensorFlow checkpoint".
    std::string_view name;
    std::string_view kind;
    bool has_checksums;
    // In a directory that holds several formats, only the lowest rank counts.
    int rank = 0;
    // If set, users name a checkpoint by its main file without this ending.
    std::string_view prefix_suffix;
  };

  explicit Format(Traits traits) : traits_(traits) {}
  virtual ~Format() = default;

  const Traits& traits() const { return traits_; }

  // A file that the user names is recognised by its name, and failing that by
  // its contents.
  virtual StatusOr<MainFile> NamedAs(const std::string& /*path*/) const {
    return std::nullopt;
  }
  virtual bool Recognizes(const FileHead& /*head*/) const { return false; }

  // In a directory, a file counts by its name. It counts by its contents only
  // where the format says that it may hide under that name.
  virtual MainFile ListedAs(const std::string& path) const = 0;
  virtual bool MayHideAs(const std::string& /*path*/) const { return false; }

  // False where more than the name shows that this is no checkpoint to open. It
  // then gives way to the directory's others.
  virtual bool IsPlausible(const std::string& /*main_file*/,
                           FileOpener /*open*/) const {
    return true;
  }
  // Files of this checkpoint that a directory must not offer on their own.
  virtual std::vector<std::string> PartsOf(const std::string& /*main_file*/,
                                           FileOpener /*open*/) const {
    return {};
  }

  // Damage to one tensor is recorded in its entry. Only damage to the metadata
  // as a whole is returned.
  virtual StatusOr<Catalog> Open(const std::string& main_file, FileOpener open,
                                 const Workers& workers) const = 0;

 private:
  const Traits traits_;
};

}  // namespace ckpt

#endif  // CC_FORMATS_FORMAT_H_
