#include "cc/formats/tensorflow/v2_writer.h"

#include "cc/formats/registry.h"
#include "cc/testing/testing.h"

namespace ckpt {
namespace {

const tstring kWords[] = {"cat", "",
                          "a word too long to lie inside its tstring"};

TensorStream Words() {
  return {"words", tensorflow::DT_STRING, {3}, [](ChunkVisitor visit) {
            return visit(kWords, 3);
          }};
}

Status ReadWords(const std::string& prefix, FileOpener open) {
  TF_ASSIGN_OR_RETURN(
      const Catalog catalog,
      RegisteredFormats()[0]->Open(prefix + ".index", open, Workers()));
  tstring found[3];
  TF_RETURN_IF_ERROR(ReadWhole(catalog.entries.at(0), found, Workers()));
  EXPECT(std::equal(found, found + 3, kWords));
  return OkStatus();
}

TEST("whichever read of a bundle fails, it is an error") {
  const std::string prefix = NewDirectory() + "/c";
  ASSERT_OK(WriteBundle(prefix, {Words()}));
  for (const FileRole flaky_role : {FileRole::kMetadata, FileRole::kData}) {
    int failing = 0;
    for (;; ++failing) {
      std::shared_ptr<FlakyFile> flaky;
      const Status status = ReadWords(
          prefix, [&](const std::string& path, FileRole role) -> FilePtr {
            const FilePtr file = *OpenFile(path);
            if (role != flaky_role) return file;
            if (flaky == nullptr)
              flaky = std::make_shared<FlakyFile>(file, failing);
            return flaky;
          });
      EXPECT(status.ok() != flaky->failed());
      if (!flaky->failed()) break;
    }
    EXPECT(failing >= 3);
  }
}

TEST("a write that fails leaves no file") {
  for (const char* kind : {"create", "write", "close"}) {
    for (int after : {0, 1}) {
      const std::string directory = NewDirectory();
      testfs_reset();
      testfs_fail(kind, "",
                  static_cast<int>(absl::StatusCode::kResourceExhausted), after,
                  1);
      EXPECT(absl::IsResourceExhausted(
          WriteBundle("testfs://" + directory + "/c", {Words()})));
      EXPECT(std::filesystem::is_empty(directory));
    }
  }
}

}  // namespace
}  // namespace ckpt
