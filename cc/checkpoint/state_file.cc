#include "cc/checkpoint/state_file.h"

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace ckpt {
namespace {

// TensorFlow's C++ libraries lack the CheckpointState proto, so the one field
// that matters is taken from the text.
StatusOr<std::string_view> QuotedLatestPath(std::string_view contents) {
  absl::ConsumePrefix(&contents, "\xEF\xBB\xBF");
  for (std::string_view line :
       absl::StrSplit(contents, absl::ByAnyChar("\r\n"))) {
    line = absl::StripLeadingAsciiWhitespace(line);
    if (!absl::ConsumePrefix(&line, "model_checkpoint_path")) continue;
    const size_t open = line.find_first_of("\"'");
    for (size_t i = open + 1; open != line.npos && i < line.size();
         i += line[i] == '\\' ? 2 : 1) {
      if (line[i] == line[open]) return line.substr(open + 1, i - open - 1);
    }
  }
  return DataLoss(
      "it has no UTF-8 line like `model_checkpoint_path: \"PREFIX\"`; pass the "
      "prefix instead");
}

void AddMeanings(std::string_view path, std::string_view directory,
                 std::vector<std::string>& prefixes) {
  const std::string inside = absl::StrCat(directory, "/");
  const bool absolute =
      absl::StartsWith(path, "/") || absl::StrContains(path, "://");
  if (!absolute) prefixes.push_back(absl::StrCat(inside, path));
  if (absl::StartsWith(path, inside)) prefixes.emplace_back(path);
  prefixes.push_back(
      absl::StrCat(inside, path.substr(path.find_last_of("/\\") + 1)));
  if (absolute) prefixes.emplace_back(path);
}

}  // namespace

bool IsStateFile(const FileHead& head) {
  return absl::EndsWith(head.path(), "/checkpoint") ||
         absl::StrContains(head.bytes, "model_checkpoint_path");
}

StatusOr<std::vector<std::string>> StateFilePrefixes(
    std::string_view contents, std::string_view directory) {
  TF_ASSIGN_OR_RETURN(const std::string_view written,
                      QuotedLatestPath(contents));
  std::vector<std::string> prefixes;
  if (std::string path; absl::CUnescape(written, &path))
    AddMeanings(path, directory, prefixes);
  // A Windows path typed by hand has single backslashes.
  AddMeanings(written, directory, prefixes);
  return prefixes;
}

}  // namespace ckpt
