#include "cc/checkpoint/extract_plan.h"

#include <fnmatch.h>

#include <algorithm>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "cc/base/cast.h"
#include "cc/base/number_types.h"
#include "cc/checkpoint/object_graph.h"
#include "cc/formats/writer.h"

namespace ckpt {
namespace {

bool IsGlob(const Checkpoint& checkpoint, const std::string& pattern) {
  return pattern.find_first_of("*?[") != pattern.npos &&
         !checkpoint.Contains(pattern).value_or(false);
}

StatusOr<std::vector<const Entry*>> Matching(const Checkpoint& checkpoint,
                                             const std::string& pattern) {
  if (!IsGlob(checkpoint, pattern)) {
    TF_ASSIGN_OR_RETURN(const Entry* entry, checkpoint.Find(pattern));
    return std::vector{entry};
  }
  TF_ASSIGN_OR_RETURN(const VariableNames* own, checkpoint.variable_names());
  std::vector<const Entry*> found;
  for (const Entry& entry : checkpoint.entries()) {
    const std::string_view names[] = {
        entry.name, absl::StripSuffix(entry.name, kVariableSuffix),
        own->NameOf(entry)};
    if (absl::c_any_of(names, [&](std::string_view name) {
          return !name.empty() &&
                 fnmatch(pattern.c_str(), std::string(name).c_str(),
                         FNM_NOESCAPE) == 0;
        }))
      found.push_back(&entry);
  }
  if (found.empty())
    return NotFound("no tensor in ", Quote(checkpoint.path()), " matches ",
                    Quote(pattern));
  return found;
}

// 0 for what is no number, then integers, real floats and complex numbers.
int KindOf(DataType dtype) {
  int kind = 0;
  VisitNumberType(dtype, [&](auto zero) {
    kind = kIsInteger<decltype(zero)> ? 1 : kIsComplex<decltype(zero)> ? 3 : 2;
  });
  return kind;
}

Status Rename(const Checkpoint& checkpoint, const std::string& from,
              const std::string& to, const std::vector<Extracted>& before,
              std::vector<Extracted>& tensors) {
  const bool starts =
      absl::EndsWith(from, "/") && (to.empty() || absl::EndsWith(to, "/"));
  const Entry* named = nullptr;
  if (!starts) {
    TF_ASSIGN_OR_RETURN(named, checkpoint.Find(from));
  }
  bool found = false;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (starts ? !absl::StartsWith(before[i].name, from)
               : before[i].entry != named)
      continue;
    tensors[i].name = starts ? to + before[i].name.substr(from.size()) : to;
    found = true;
  }
  return found ? OkStatus()
               : NotFound("nothing that is extracted can be renamed from ",
                          Quote(from));
}

}  // namespace

StatusOr<std::vector<Extracted>> PlanExtract(const Checkpoint& checkpoint,
                                             const ExtractRequest& request,
                                             std::string_view destination) {
  std::set<const Entry*> left_out, swept;
  if (request.without_optimizer) {
    TF_ASSIGN_OR_RETURN(left_out, OptimizerState(checkpoint));
  }
  for (const std::string& pattern : request.exclude) {
    TF_ASSIGN_OR_RETURN(const auto matches, Matching(checkpoint, pattern));
    left_out.insert(matches.begin(), matches.end());
  }
  for (size_t i = 0; request.all && i < checkpoint.entries().size(); ++i)
    swept.insert(&checkpoint.entries()[i]);
  std::vector<Extracted> tensors;
  for (const auto& [pattern, name] : request.wanted) {
    TF_ASSIGN_OR_RETURN(const auto matches, Matching(checkpoint, pattern));
    if (!IsGlob(checkpoint, pattern)) {
      if (left_out.count(matches[0]) == 0)
        tensors.push_back(
            {matches[0], name, request.dtype.value_or(matches[0]->dtype)});
    } else if (name != pattern) {
      return InvalidArgument("the glob ", Quote(pattern), " cannot be renamed");
    } else {
      swept.insert(matches.begin(), matches.end());
    }
  }
  if (const Entry* graph = checkpoint.FindKey(kObjectGraphKey);
      graph != nullptr && !swept.empty()) {
    swept.insert(graph);
    if (IsSafetensorsPath(destination)) swept.erase(graph);
  }
  for (const Extracted& tensor : tensors) left_out.insert(tensor.entry);
  for (const Entry* entry : swept) {
    // An integer dtype is meant for floats too, but a float one not for
    // counters.
    const int from = KindOf(entry->dtype),
              to = KindOf(request.dtype.value_or(entry->dtype));
    const bool cast = request.dtype && (from == to || (from == 2 && to == 1));
    if (left_out.count(entry) == 0)
      tensors.push_back(
          {entry, entry->name, cast ? *request.dtype : entry->dtype});
  }
  const std::vector<Extracted> before = tensors;
  for (const auto& [from, to] : request.rename)
    TF_RETURN_IF_ERROR(Rename(checkpoint, from, to, before, tensors));
  // Stock restores an object's tensor only from a key of this form.
  constexpr std::string_view kMark = "/.ATTRIBUTES/";
  if (swept.count(checkpoint.FindKey(kObjectGraphKey)) >
      left_out.count(checkpoint.FindKey(kObjectGraphKey))) {
    for (Extracted& tensor : tensors) {
      if (const size_t at = tensor.entry->name.find(kMark);
          at != kMark.npos && tensor.name.find(kMark) == kMark.npos)
        tensor.name += tensor.entry->name.substr(at);
    }
  }
  return tensors;
}

}  // namespace ckpt
