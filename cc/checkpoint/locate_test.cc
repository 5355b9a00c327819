#include "cc/checkpoint/locate.h"

#include "absl/strings/match.h"
#include "cc/testing/testing.h"

namespace ckpt {
namespace {

// All that a new format has to say.
class ToyFormat : public Format {
 public:
  ToyFormat() : Format({"toy", "a toy", /*has_checksums=*/false, /*rank=*/1}) {}

  bool Recognizes(const FileHead& head) const override {
    return absl::StartsWith(head.bytes, "TOY");
  }
  MainFile ListedAs(const std::string& path) const override {
    return absl::EndsWith(path, ".toy") ? MainFile(path) : std::nullopt;
  }
  StatusOr<Catalog> Open(const std::string&, FileOpener,
                         const Workers&) const override {
    return Catalog();
  }
};

TEST("a format that joins the registry is found, ranked and described") {
  const ToyFormat toy;
  std::vector<const Format*> formats(RegisteredFormats().begin(),
                                     RegisteredFormats().end());
  formats.push_back(&toy);
  const std::string directory = NewDirectory();
  const std::string listed = WriteFile(directory + "/a.toy", "TOY"),
                    unlisted = WriteFile(directory + "/b", "TOY");
  EXPECT(Locate(unlisted, formats)->format == &toy);
  EXPECT(Locate(directory, formats)->path == listed);

  const std::string better = WriteFile(directory + "/c.index", "");
  EXPECT(Locate(directory, formats)->path == better);

  const Status unknown =
      Locate(WriteFile(directory + "/d", "?"), formats).status();
  EXPECT(absl::StrContains(unknown.message(), "a NumPy file or a toy"));
}

}  // namespace
}  // namespace ckpt
