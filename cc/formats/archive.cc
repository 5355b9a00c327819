#include "cc/formats/archive.h"

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "cc/formats/foreign.h"

namespace ckpt {

bool HasMemberEnding(const FileHead& head, std::string_view ending) {
  return StartsAsZip(head.bytes) &&
         absl::c_any_of(ListZip(head.file).value_or(ZipMembers()),
                        [&](const auto& member) {
                          return absl::EndsWith(member->name, ending);
                        });
}

bool NamedLike(const FileHead& head, std::string_view ending) {
  return absl::EndsWith(head.path(), ending) && RefuseForeign(head).ok();
}

}  // namespace ckpt
